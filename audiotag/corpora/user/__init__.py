"""A user's own recordings, in folders or listed in a table."""
