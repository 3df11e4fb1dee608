"""Reads the fields of a document that nobody has validated. One of the wrong type counts as absent."""

from typing import Any

from restow.model.values import Json, dig


def text(value: Any, *path: object) -> str:
    found = dig(value, *path)
    return str(found) if isinstance(found, str | int | float) else ""


def items(value: Any, *path: object) -> list[Any]:
    found = dig(value, *path)
    return found if isinstance(found, list) else []


def mapping(value: Any, *path: object) -> Json:
    found = dig(value, *path)
    return found if isinstance(found, dict) else {}
