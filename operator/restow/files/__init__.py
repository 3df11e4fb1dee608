"""Reads and edits YAML and JSON files. Begin with `reading`; `splicing` is the way back to text."""
