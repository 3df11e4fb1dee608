"""Find out who still uses a version, and stop serving it."""
