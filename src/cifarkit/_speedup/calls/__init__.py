"""The front end for single calls, as a user's own transforms and other libraries make them."""
