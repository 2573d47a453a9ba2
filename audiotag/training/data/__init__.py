"""From a fold's audio to batches."""
