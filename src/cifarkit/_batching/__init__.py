"""From a dataset to batches. `plan` draws; `reference` and `kernel.c` only carry a plan out."""
