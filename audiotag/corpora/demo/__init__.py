"""Generated corpora, for trying audiotag without a download."""
