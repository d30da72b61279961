"""What a Matrix computes from all its rows. Each is some `work` for `scan`."""
