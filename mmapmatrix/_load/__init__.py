"""The way out: rows become features, and features become shuffled batches. Only `tensors.py` imports torch."""
