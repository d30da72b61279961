"""What every source of rows shares."""
