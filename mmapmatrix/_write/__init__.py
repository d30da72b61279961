"""Writers: rows go in, and a file appears whole or not at all."""
