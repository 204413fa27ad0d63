"""What every front end shares: patching, guards, self-checks, falling back, and statistics."""
