"""From scores to detections. Needs no torch."""
