"""This name gives way to `checks.owner_references`."""

from restow.retire.checks.owner_references import references_of, setters

__all__ = ["references_of", "setters"]
