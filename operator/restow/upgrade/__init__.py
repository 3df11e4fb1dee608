"""Looking before acting: what a release would do to a cluster, and where each CRD stands. Writes nothing."""
