"""Holds the facts about the sets that cifarkit knows: hashes, classes, addresses and credit."""
