"""Every step of a kustomization is a use: a selector, and what is done to those it selects."""

import enum
import re
from dataclasses import dataclass, field
from typing import Any

from restow.convert.kustomize.builds import Build
from restow.convert.kustomize.resources import Members, selects
from restow.convert.spots import Spot
from restow.convert.trees import Keys

ANY_DEPTH = "**"


class Access(enum.Enum):
    READ = enum.auto()
    SET = enum.auto()  # where the field exists
    CREATE = enum.auto()


@dataclass(frozen=True)
class Field:
    """The path of a replacement, a var or a field spec."""

    spot: Spot
    keys: Keys
    access: Access
    separator: str = ""  # given if the spot holds just the keys, joined by it


@dataclass(eq=False)
class Use:
    build: Build
    spot: Spot  # of the selector
    selector: dict[str, str] = field(default_factory=dict)
    patches: list[Spot] = field(default_factory=list)
    fields: list[Field] = field(default_factory=list)
    is_written: bool = False  # the selector stands at the spot, and can be edited
    takes_patterns: bool | None = False  # None where that depends on kustomize's version
    by_name: bool = False  # the spot is a patch that names its one resource
    is_global: bool = False  # it holds in every build that includes this one
    is_opaque: bool = False  # restow cannot tell what it does
    renames: bool = False
    retypes: bool = False  # it may change an apiVersion or a kind
    # What it comes to, once all builds are known.
    candidates: Members = 0  # those that it may select, in any version
    selected: Members = 0  # those of them in its version that restow can see
    is_narrow: bool = False  # it names one of the CRDs' kinds or groups

    @property
    def version(self) -> str:
        return self.selector.get("version", "")

    def matches(self, version: str, *, written: str | None = None) -> bool:
        """Tells whether it takes a version, or would if another were `written` in the selector."""
        pattern = self.version if written is None else written
        return pattern in ("", version) if self.takes_patterns is False else selects(pattern, version)


def selector_at(spot: Spot) -> dict[str, str]:
    parts = {key: (spot / key).text for key in ("group", "version", "kind", "name")}
    if api_version := (spot / "apiVersion").text:
        parts["group"], _, parts["version"] = api_version.rpartition("/")
    return parts


def selecting(build: Build, spot: Spot, **more: Any) -> Use:
    """Returns the use of the selector that is written at a spot."""
    use = Use(build, spot, selector_at(spot), is_written=True, **more)
    for key, looked_at in (("labelSelector", "labels"), ("annotationSelector", "annotations")):
        if (spot / key).text:
            use.fields.append(Field(spot / key, ("metadata", looked_at), Access.READ))
    return use


def dotted(spot: Spot, access: Access) -> list[Field]:
    """Reads a path such as spec.volumes.[name=data].path, which looks at each volume's name too."""
    keys: Keys = ()
    looked_at = []
    for step in re.findall(r"\[[^\]]*\]|(?:\\\.|[^.\[])+", spot.text or "metadata.name"):
        if match := re.fullmatch(r"\[([^=]+)=.*\]", step):
            looked_at.append(Field(spot, (*keys, match[1]), Access.READ))
        elif not re.fullmatch(r"\[=.*\]|\[?[0-9]+\]?|\*|-", step):
            keys += (step.strip("[]").replace("\\.", "."),)
    return [Field(spot, keys, access, "." if ".".join(keys) == spot.text else ""), *looked_at]


def slashed(spot: Spot, access: Access) -> list[Field]:
    """Reads a path such as spec/volumes[]/path."""
    steps = re.findall(r"(?:\\/|[^/])+", spot.text)
    keys = tuple(step.removesuffix("[]").replace("\\/", "/") for step in steps) or ("metadata", "namespace")
    return [Field(spot, keys, access, "/" if "/".join(keys) == spot.text else "")]
