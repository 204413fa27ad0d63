"""Downloads one URL, with resuming, retries and a watch on the speed."""
