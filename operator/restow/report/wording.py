"""Puts facts into words, from the tables in `report/words`."""

import importlib
import pkgutil
import string
from collections.abc import Callable, Iterable
from typing import Any

from restow.model.durations import format_duration, format_time
from restow.model.facts import Fact, Notice, RestowError
from restow.model.installers import Installer, Tool
from restow.model.paths import format_path
from restow.model.values import Json
from restow.report.commands import Invocation
from restow.report.phrases import listed, plural

NOWHERE = Invocation()  # for the operator, whose reader is on its cluster already

_TOOLS = {
    Tool.FLUX: "Flux",
    Tool.ARGO_CD: "Argo CD",
    Tool.OLM: "OLM",
    Tool.GKE: "GKE",
    Tool.ADDON_MANAGER: "The cluster's add-on manager",
    Tool.HELM: "Helm",
}
_SOURCES = {"bundle": "the operator's bundle", "crds/": "a chart's crds/ folder"}


def words(thing: object) -> str:
    """Returns the text of a fact, a notice, an error or an installer. None has no text."""
    if isinstance(thing, Notice | RestowError):
        thing = thing.fact
    if isinstance(thing, Fact):
        return " ".join(parts(thing))
    if isinstance(thing, Installer):
        source = _SOURCES.get(thing.kind) or f"{thing.kind} {thing.name}".strip()
        return _TOOLS[thing.tool] + (f" ({source})" if source else "")
    return "" if thing is None else str(thing)


def _joined(separator: str) -> Callable[[Iterable[object]], str]:
    return lambda items: separator.join(map(words, items))


# What may follow the colon in a template's field. So may `#noun`, which counts: "1 object", "2 objects".
_FORMS: dict[str, Callable[[Any], str]] = {
    "": words,
    "list": lambda items: listed(map(words, items)),  # sorted, the first ten and how many more
    "all": _joined(", "),
    "and": _joined(" and "),
    "or": _joined(" or "),
    "each": _joined(" "),
    "path": format_path,
    "paths": lambda paths: listed(map(format_path, paths)),
    "duration": format_duration,
    "time": format_time,
}


class _Formatter(string.Formatter):
    def format_field(self, value: Any, format_spec: str) -> str:
        if format_spec.startswith("#"):
            return plural(value, format_spec[1:])
        return _FORMS[format_spec](value) if format_spec in _FORMS else format(value, format_spec)


fill = _Formatter().format


def parts(fact: Fact) -> list[str]:
    """Returns the cause, and the fix if the fact's words have one."""
    subject, _, name = fact.kind.partition(".")
    entry = importlib.import_module(f"restow.report.words.{subject}").WORDS[name]
    text = entry(**fact.particulars) if callable(entry) else entry
    texts = [text] if isinstance(text, str) else text
    return [part if callable(entry) else fill(part, **fact.particulars) for part in texts if part]


def load_all_words() -> None:
    """Imports every table now, for a server that may later have no file to spare."""
    for table in pkgutil.iter_modules(importlib.import_module("restow.report.words").__path__):
        importlib.import_module(f"restow.report.words.{table.name}")


def cause_of(notice: Notice) -> str:
    """Returns its words without the fix, for a reader whose way out is another."""
    return parts(notice.fact)[0]


def one_line(thing: Notice | RestowError) -> str:
    """Returns its words and its commands, for a status, an Event, a log or standard error."""
    commands = [*map(NOWHERE.spell, thing.remedies)]
    text = words(thing)
    lead = "" if text.endswith(":") else " Run:"
    return f"{text}{lead} {' && '.join(commands)}" if commands else text


def notice_json(notice: Notice, invocation: Invocation = NOWHERE) -> Json:
    commands = [*map(invocation.spell, notice.remedies)]
    lists = {"paths": list(notice.paths), "commands": commands}
    place = {"file": notice.place.file, "line": notice.place.line} if notice.place else {}
    waivers = {"waivers": list(notice.waivers)} if notice.waivers else {}
    return {"reason": notice.reason, "message": words(notice)} | lists | place | waivers
