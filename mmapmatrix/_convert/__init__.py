"""`convert`: the rows of a source, through an optional transform, into a writer."""
