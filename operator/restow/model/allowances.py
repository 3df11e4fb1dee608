"""Reads the losses that the user has accepted, for every CRD or for some."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase

from restow.model.paths import Path, parse_path, split_paths

# A key may hold a colon too, so what begins like a path stays one.
_FOR_A_CRD = re.compile(r"(?!(?:spec|status|metadata)[.\[])([a-z0-9*?][a-z0-9*?.-]*):(.+)")


@dataclass(frozen=True)
class Allowance:
    path: Path
    crd: str = "*"  # a full name, a plural or a glob


def parse_allowances(text: str) -> list[Allowance]:
    """Reads a list of paths. In `CRD:a,b`, both paths are that CRD's."""
    allowances, crd = [], "*"
    for item in split_paths(text) or [text]:
        if match := _FOR_A_CRD.fullmatch(item):
            crd, item = match.groups()
        allowances.append(Allowance(parse_path(item), crd))
    return allowances


def allowed_for(allowances: Iterable[Allowance], crd_name: str) -> tuple[Path, ...]:
    plural = crd_name.partition(".")[0]
    paths = (item.path for item in allowances if item.crd == plural or fnmatchcase(crd_name, item.crd))
    return tuple(dict.fromkeys(paths))
