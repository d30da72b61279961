"""What every source of rows shares: options, the plan of columns, casting, categories, labels and statistics."""
