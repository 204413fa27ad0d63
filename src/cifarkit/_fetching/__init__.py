"""Gets the official data: `load` looks in the `cache`, and else tries the `sources` in turn."""
