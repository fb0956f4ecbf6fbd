"""A conversation in, one typed Turn out."""
