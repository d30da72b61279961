"""`convert`: rows from a feed, through an optional transform, into a writer."""
