"""The Tagger and its model file."""
