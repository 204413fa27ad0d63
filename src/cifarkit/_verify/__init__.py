"""From decoded rows to the official data, or to an error that says how they differ."""
