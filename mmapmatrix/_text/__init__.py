"""Tables of text: their bytes, their dialect and their rows. docs/reference/text.md specifies them."""
