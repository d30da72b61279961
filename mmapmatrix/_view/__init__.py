"""Views: some rows and columns of a store, and everything that is computed from their rows."""
