"""This name gives way to `precedence`."""

from restow.model.migration.precedence import arbitrate

__all__ = ["arbitrate"]
