"""Provides drop-ins that have other libraries' own signatures, and return verified data."""
