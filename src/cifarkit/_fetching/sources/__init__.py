"""Lists the places that data can come from, and tries them in order."""
