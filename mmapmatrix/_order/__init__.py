"""Which row comes when. These are pure functions, and a format: saved loader states rest on them."""
