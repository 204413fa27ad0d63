"""Downloads one URL, with resuming, retries and a check of the speed."""
