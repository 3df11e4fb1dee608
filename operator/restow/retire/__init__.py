"""This finds out who still uses a version, and stops serving it. `retirement` tells the story."""
