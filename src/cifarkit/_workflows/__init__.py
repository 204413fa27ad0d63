"""The public functions that join sources, formats, verification and the cache."""
