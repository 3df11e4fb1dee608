"""restow retires old versions of CRDs. The Python API is private; the command is the interface."""

__version__ = "0.1.0"
