"""Drop-ins with other libraries' own signatures, over verified data."""
