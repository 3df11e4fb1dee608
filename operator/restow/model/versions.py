"""Orders version names in two ways: by number, and as Kubernetes ranks them."""

import re

_VERSION = re.compile(r"v([0-9]+)(?:(alpha|beta)([0-9]+))?")
_MATURITY = {"alpha": 0, "beta": 1, None: 2}


def _parts(name: str) -> tuple[int, int, int] | None:
    match = _VERSION.fullmatch(name)
    return (int(match[1]), _MATURITY[match[2]], int(match[3] or 0)) if match else None


def ranked(names: list[str]) -> list[str]:
    """Sorts the most preferred first: stable, beta, alpha, then any other name in alphabetical order."""

    def rank(name: str) -> tuple[int, int, int, str]:
        major, maturity, minor = _parts(name) or (0, -1, 0)
        return -maturity, -major, -minor, name

    return sorted(names, key=rank)


def is_earlier(older: str, newer: str) -> bool:
    """Says whether `older` comes first by number, as v1 does before v2beta1. Other names have no order."""
    first, second = _parts(older), _parts(newer)
    return first is not None and second is not None and first < second


def precedes(older: str, newer: str) -> bool:
    """Says whether `older` comes first in both orders."""
    return is_earlier(older, newer) and ranked([older, newer])[0] == newer
