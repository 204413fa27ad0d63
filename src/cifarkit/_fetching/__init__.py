"""Gets the official data: `load` looks in the `cache` first, and then tries the `sources`."""
