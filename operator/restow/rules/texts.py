"""Actions for text that stands for something else: a duration, an apiVersion, or YAML and JSON."""

import re
from decimal import Decimal
from typing import Any

import yaml

from restow.model.facts import BadInput
from restow.model.schema.tree import ANYTHING
from restow.model.values import encode
from restow.rules.actions import Convert, Site, Unfit, unfit
from restow.rules.scalars import UNREADABLE, holds, types_of

_SECOND = 10**9
_NANOSECONDS = {"ns": 1, "ms": 10**6, "s": _SECOND, "m": 60 * _SECOND, "h": 3600 * _SECOND}
_NANOSECONDS |= dict.fromkeys(("us", "\N{MICRO SIGN}s", "\N{GREEK SMALL LETTER MU}s"), 1000)
_PART = re.compile(rf"([0-9]{{1,19}}(?:\.[0-9]{{0,19}})?|\.[0-9]{{1,19}})({'|'.join(_NANOSECONDS)})")
_DURATION = re.compile(rf"[-+]?(?:0|(?:{_PART.pattern}){{1,16}})")
_LONGEST = (1 << 63) - 1  # nanoseconds, in Go
_MOST_GROWTH = 100  # of text through its aliases


def to_seconds(site: Site) -> Convert:
    """An integer field gets the whole seconds."""
    fits, fractions = holds(site.new), float in types_of(site.new)

    def convert(value: Any, made: list[Unfit]) -> Any:
        if type(value) is not str or not _DURATION.fullmatch(value):
            return unfit(value, made)
        length = sum(int(Decimal(number) * _NANOSECONDS[unit]) for number, unit in _PART.findall(value))
        if length % _SECOND and not fractions:
            unfit(length % _SECOND, made)
        seconds = length / _SECOND if fractions and length % _SECOND else length // _SECOND
        seconds = -seconds if value[0] == "-" else seconds
        return seconds if length <= _LONGEST and fits(seconds) else unfit(value, made)

    return convert


def to_duration(site: Site) -> Convert:
    """Prints seconds as Go does: 300 is 5m0s."""

    def printed(value: float) -> Any:
        if abs(value) * _SECOND > _LONGEST:
            return UNREADABLE
        minutes, rest = divmod(round(abs(value) * _SECOND), 60 * _SECOND)
        hours = f"{minutes // 60}h" if minutes >= 60 else ""
        seconds = f"{rest // _SECOND}.{rest % _SECOND:09}".rstrip("0").removesuffix(".")
        return f"{'-' if value < 0 else ''}{hours}{f'{minutes % 60}m' if minutes else ''}{seconds}s"

    return site.scalar(printed, int, float)


def to_group(site: Site) -> Convert:
    return site.scalar(
        lambda text: text.rpartition("/")[0] if text and text.count("/") < 2 else UNREADABLE, str
    )


def to_api_version(site: Site) -> Convert:
    """With no version in the rule, only a kept value can fill the field."""
    version = site.rule.options.get("version")
    return site.scalar(
        lambda group: f"{group}/{version}".lstrip("/") if version and "/" not in group else UNREADABLE, str
    )


def to_object(site: Site) -> Convert:
    parse, carry = site.rule.parse, site.carry(ANYTHING, site.new)
    assert parse is not None

    def convert(value: Any, made: list[Unfit]) -> Any:
        try:
            (document,) = parse(value.encode(), "") if type(value) is str else ()
            document.require_distinct_keys()
        except (BadInput, ValueError):
            return unfit(value, made)
        if type(document.value) in (dict, list) and document.aliased <= _MOST_GROWTH * len(value):
            return carry(document.value, made)
        return unfit(value, made)

    return convert


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    def ignore_aliases(self, _: Any) -> bool:
        return True


# Text that Go's parsers read as a boolean or a number, and that PyYAML would leave unquoted.
_Dumper.add_implicit_resolver("!quoted", re.compile(r"(?:[yYnN]|[-+]?[0-9.][-+0-9a-fA-FoOxX._]*)$"), None)


def to_text(site: Site) -> Convert:
    """Keys are sorted, as the API server keeps no order."""

    def printed(value: Any) -> Any:
        if site.rule.options.get("format") == "json":
            return encode(value, sort_keys=True).decode()
        try:
            return yaml.dump(value, Dumper=_Dumper, allow_unicode=True, width=1 << 30)
        except yaml.YAMLError:  # a part is nested too deeply to have been read
            return UNREADABLE

    return site.scalar(printed, dict, list)
