"""One reader per corpus; each gives the same clip table."""
