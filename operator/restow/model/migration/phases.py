"""This name gives way to `status`."""

from restow.model.migration.status import Phase

__all__ = ["Phase"]
