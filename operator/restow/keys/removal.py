"""This decides whether a key can go. Every doubt is a problem, and only a survey with none says yes."""

from collections.abc import Iterator

from restow.keys.counters import (
    UNENCRYPTED,
    WRITE,
    Census,
    Uses,
    current_writes,
    names_resources,
    was_ever_used,
)
from restow.keys.holdings import Holdings, KeySurvey
from restow.model.facts import Again, Fact, Notice, restow
from restow.model.reasons import Reason


def doubts_about_servers(survey: KeySurvey) -> Iterator[Notice]:
    if not survey.last:
        return  # the survey was cut short, and says why
    if not survey.servers:
        yield Notice(Reason.SERVERS_UNSEEN, Fact("keys.no-leases"))
    elif len(survey.last) < survey.servers:
        fact = Fact("keys.servers-missed", reached=len(survey.last), total=survey.servers)
        yield Notice(Reason.SERVERS_UNSEEN, fact)
    if len({server.configuration for server in survey.last.values()}) > 1:
        yield Notice(Reason.SERVERS_DISAGREE, Fact("keys.configurations-differ"))


def doubts_about_key(survey: KeySurvey, key: str) -> Iterator[Notice]:
    if not survey.last or survey.unsettled:
        return  # that comes first, and mending it usually settles the rest
    if key != UNENCRYPTED and not was_ever_used(survey.last, key):
        counts = Again(without=("--without", "--probe"))
        yield Notice(Reason.KEY_UNKNOWN, Fact("keys.never-used", key=key), remedies=(counts,))
    elif not names_resources(survey.last):
        yield Notice(Reason.WRITE_KEY_UNKNOWN, Fact("keys.no-resource-labels", key=key))
    elif unknown := unknown_write_keys(survey):
        yield _how_to_show_write_key(survey.last, unknown)


def problems_of(survey: KeySurvey, holdings: Holdings) -> Iterator[Notice]:
    yield from holdings.problems
    if not (key := survey.key):
        return
    if writing := sum(bool(uses.of(key)) for uses in writes_by_server(survey, holdings.name)):
        fact = Fact("keys.still-writes", key=key, writing=writing, servers=len(survey.last))
        yield Notice(Reason.KEY_STILL_WRITES, fact)
    if survey.under_key(holdings):
        remedies = () if writing or holdings.outside else (restow("rewrite", holdings.name),)
        fact = Fact("keys.in-use", key=key, holdings=holdings, may_rewrite=bool(remedies))
        yield Notice(Reason.KEY_IN_USE, fact, remedies=remedies)


def writes_by_server(survey: KeySurvey, resource: str) -> list[Uses]:
    return [
        current_writes(survey.first[started], server, resource)
        for started, server in survey.last.items()
        if (WRITE, resource) in server.uses or (WRITE, None) not in server.uses
    ]


def unknown_write_keys(survey: KeySurvey) -> list[Holdings]:
    """An empty resource cannot be probed, so it counts only if nothing else shows a write."""
    covered = [holdings for holdings in survey.resources if not holdings.outside]
    unknown = [holdings for holdings in covered if not write_key_is_known(survey, holdings)]
    return unknown if unknown == covered else [holdings for holdings in unknown if holdings.objects]


def write_key_is_known(survey: KeySurvey, holdings: Holdings) -> bool:
    shown = [bool(uses.total) for uses in writes_by_server(survey, holdings.name)]
    if speak_as_one(survey.last):
        return holdings.probed or any(shown)
    return sum(shown) == len(survey.last)


def speak_as_one(census: Census) -> bool:
    hashes = {server.configuration for server in census.values()}
    return len(census) == 1 or (len(hashes) == 1 and "" not in hashes)


def _how_to_show_write_key(census: Census, unknown: list[Holdings]) -> Notice:
    names = [item.name for item in unknown if item.objects] or [item.name for item in unknown]
    remedies: tuple[Again, ...] = ()
    if not speak_as_one(census):
        fix = Fact("keys.write-through-each")
    elif not any(item.objects and not item.probe_refused for item in unknown):
        fix = Fact("keys.create-one")
    else:
        fix, remedies = Fact("keys.probe"), (Again(adding=("--probe",)),)
    fact = Fact("keys.write-key-unknown", resources=names, fix=fix)
    return Notice(Reason.WRITE_KEY_UNKNOWN, fact, remedies=remedies)
