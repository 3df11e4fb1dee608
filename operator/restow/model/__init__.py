"""Holds what all packages share: pure functions over plain values, with no I/O and no clock."""
