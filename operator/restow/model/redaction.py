"""Webhooks, validators and Helm quote values in their messages. This takes them out."""

import re
from collections.abc import Iterator
from typing import Any

from restow.model.values import Json

_WORD = re.compile(r"\w+")
_QUOTED = re.compile(r'"(?:[^"\\]|\\.)*"|(?<!\w)\'[^\']*\'')
# The server's own framing, which names the webhook or the policy.
_FRAME = re.compile(
    r'admission webhook "[^"]*" denied the request'
    r"|ValidatingAdmissionPolicy '[^']*'(?: with binding '[^']*')? denied request"
)
_CONVERSION = re.compile(r"conversion webhook for \S+ Kind=\w+ (?:failed: )?")
_HARMLESS_IN_HELM = re.compile(
    r"""
    "[\w.-]+"\ has\ no\ deployed\ releases | release:\ not\ found
    | unknown\ (?:shorthand\ )?flag:\ [\w'-]+ | "helm\ \w+"\ requires\ [\w ]+
    | (?:path|chart)\ "[\w./-]+"\ (?:(?:version|matching)\ [\w."+-]+\ )?not\ found | repo\ [\w.-]+\ not\ found
    | open\ [\w./-]+:\ no\ such\ file\ or\ directory | missing\ in\ charts/\ directory
    | \w+\ "[\w.:-]+"\ in\ namespace\ "[\w-]*"\ exists\ and\ cannot\ be\ imported\ into\ the\ current\ release
    | values\ don't\ meet\ the\ specifications\ of\ the\ schema | chart\ requires\ kubeVersion
    | cluster\ unreachable | cannot\ \w+\ resource\ "[\w./-]+" | failed\ parsing\ --set[\w-]*
    | (?:YAML\ parse\ error\ on\ )?[\w./-]+/templates/[\w./-]+(?::\d+)?
    """,
    re.VERBOSE,
)


def redact(message: str, objects: list[Json]) -> str:
    """Keeps the words that are in none of the objects' values, and nothing that was quoted."""
    frame = _FRAME.search(message)
    rest = message[frame.end() :] if frame else _CONVERSION.split(message)[-1]
    secret = {word.lower() for obj in objects for text in _values(obj) for word in _WORD.findall(text)}
    cleaned = _WORD.sub(lambda word: "…" if word[0].lower() in secret else word[0], _QUOTED.sub("…", rest))
    return " ".join(((frame[0] if frame else "") + re.sub(r"…(?:\W{0,2}…)+", "…", cleaned)).split())


def harmless_in_helm(complaint: str) -> str | None:
    """Returns the first part of Helm's error message that cannot quote a value, if it has one."""
    found = _HARMLESS_IN_HELM.search(complaint.rpartition("Error: ")[2])
    return found[0] if found else None


def _values(obj: Json) -> Iterator[str]:
    # The name goes too, so that objects with the same cause share one message.
    metadata = {key: obj["metadata"].get(key) for key in ("name", "labels", "annotations")}
    pending: list[Any] = [metadata, *(obj[key] for key in obj.keys() - {"apiVersion", "kind", "metadata"})]
    while pending:
        value = pending.pop()
        if isinstance(value, dict | list):
            pending.extend(value.values() if isinstance(value, dict) else value)
        elif value is not None:
            yield str(value)
