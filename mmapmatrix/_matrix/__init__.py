"""`Matrix`, and the ways to get one."""
