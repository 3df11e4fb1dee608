"""Compares two definitions of a CRD, with no cluster and no objects."""
