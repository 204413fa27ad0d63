"""The steps of a pipeline, grouped by kind. `cifarkit.transforms` makes them public."""
