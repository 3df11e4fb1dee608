"""Makes the new text of each file, from what was decided about the mentions in it."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from restow.convert.mentions import Mention
from restow.convert.spots import File, Spot
from restow.convert.trees import moved, put
from restow.files.source import encoded_like
from restow.files.splicing import Entangled, spliced
from restow.model.facts import Fact
from restow.model.paths import Moves
from restow.model.reasons import Reason
from restow.model.values import dig, same


@dataclass(frozen=True)
class Edit:
    file: File
    data: bytes
    mentions: list[Mention]


class _Uneditable(Exception):
    def __init__(self, mentions: list[Mention]) -> None:
        self.mentions = mentions


def edits_for(mentions: Iterable[Mention]) -> list[Edit] | None:
    """Returns the edit of each file, or None if it had to refuse a mention, which may hold back others."""
    changing: dict[File, list[Mention]] = defaultdict(list)
    for mention in mentions:
        if mention.changes:
            changing[mention.spot.with_hosts()[-1].file].append(mention)
    edits = []
    for file, own in changing.items():
        try:
            edits.append(Edit(file, _edited(file, own), own))
        except _Uneditable as error:
            for mention in error.mentions:
                mention.refuse(Reason.MANIFEST_UNEDITABLE, Fact("convert.entangled", what=mention.label))
    return edits if len(edits) == len(changing) else None


def _edited(file: File, mentions: list[Mention]) -> bytes:
    """Edits the mentions in a file, and then those in its texts, each of which is a file of its own."""
    if file.is_template:
        return _relabelled(file, mentions)
    # Most files need no more than that either, which takes half the time as it needs no second parse.
    is_plain = all(mention.file is file and len(mention.spot.at) == 1 for mention in mentions)
    if is_plain and not any(document.aliased for document in file.source.documents):
        with contextlib.suppress(_Uneditable):
            return _relabelled(file, mentions)
    values, moves = file.source.values, Moves()
    guests: dict[tuple[Spot, File], list[Mention]] = defaultdict(list)
    for mention in sorted(mentions, key=lambda mention: len(mention.spot.at)):
        at, now = mention.spot.at, moved(mention.spot.at, moves)
        if mention.file is not file:
            *_, inner, host = _way_out(mention, file)
            guests[host, inner.file].append(mention)
        elif same(dig(values, *now), mention.value):  # or else its holder has changed it
            values = put(values, now, mention.after)
            moves |= {at + was: [now + heir for heir in heirs] for was, heirs in mention.moves.items()}
    for (host, guest), theirs in guests.items():
        now = moved(host.at, moves)
        if dig(values, *now) != host.text:
            raise _Uneditable(theirs)
        values = put(values, now, _edited(guest, theirs).decode())
    try:
        return spliced(file.source, values, moves)
    except Entangled as error:
        blamed = [mention for mention in mentions if _way_out(mention, file)[-1].at[0] in error.documents]
        raise _Uneditable(blamed or mentions) from None


def _way_out(mention: Mention, file: File) -> list[Spot]:
    """Returns a mention's spot and the texts around it, as far as the one that is in a file."""
    spots = mention.spot.with_hosts()
    return spots[: [spot.file for spot in spots].index(file) + 1]


def _relabelled(file: File, mentions: list[Mention]) -> bytes:
    """Changes only versions, each on its own line. Nothing else can change in a template."""
    lines, failed = re.findall(r"[^\r\n]*(?:\r\n?|\n|$)", file.text), []
    for mention in mentions:
        if not mention.only_relabels:
            failed.append(mention)
            continue
        key = mention.version_key
        number = file.source.line((*mention.spot.at, key)) if mention.file is file else mention.place().line
        old, line = mention.value.get(key), lines[number - 1]
        if old and line.count(old) == 1 and (file.is_template or line.startswith(f"{key}: {old}")):
            lines[number - 1] = line.replace(old, mention.after[key])
        else:
            failed.append(mention)
    if failed:
        raise _Uneditable(failed)
    return encoded_like(file.data, "".join(lines))
