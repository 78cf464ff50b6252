"""Where collections and their jobs are kept: the protocols, and one package for each database."""
