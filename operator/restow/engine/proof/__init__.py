"""The proof finds out what storing an object in another version would do to it, and writes nothing."""
