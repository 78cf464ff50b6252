"""Runs static models, whose vector for a text is the mean of its tokens' rows in a table."""
