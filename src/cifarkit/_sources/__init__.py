"""The places that data can come from, and the search through them."""
