"""Tables of text: their bytes, their dialect and their rows. docs/input.md specifies the format."""
