"""Where copies come from, and where verified data is kept."""
