"""Defines the dataset and what it needs. Imports nothing from the rest of the package."""
