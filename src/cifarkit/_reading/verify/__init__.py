"""Checks decoded rows against the official data, and explains how they differ."""
