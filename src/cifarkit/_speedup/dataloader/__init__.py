"""Makes whole batches for torch's `DataLoader`. `patches.py` decides who makes each loader's."""
