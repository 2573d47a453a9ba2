"""Files, locks, tables, the terminal and processes. Nothing here knows about audio."""
