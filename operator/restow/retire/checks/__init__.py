"""Each file here looks for one kind of record that still names a version."""
