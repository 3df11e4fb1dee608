"""This is the report of `restow keys`."""

from collections.abc import Iterator

from restow.keys.counters import UNENCRYPTED, Uses
from restow.keys.removal import Holdings, KeySurvey
from restow.report.phrases import listed, plural
from restow.report.report import Entry, Report


def key_report(survey: KeySurvey) -> Report:
    shown = [item for item in survey.resources if item.asked or item.objects or survey.problems_of(item)]
    servers = {"apiServers": {"reached": len(survey.last or survey.first), "total": survey.servers}}
    key, doubts = survey.key, list(survey.doubts())
    return Report(
        entries=[_entry(survey, holdings) for holdings in shown],
        headline=_answer(survey, key) if key else "",
        # Unless a key is to go, the servers in reach account for the counts.
        problems=survey.problems + doubts if key else survey.problems,
        warnings=[] if key else doubts,
        notes=list(_before_removal(survey, key)) if key and survey.verdict == "removable" else [],
        noun="resource",
        key="resources",
        data=servers | {"key": key, "verdict": survey.verdict} if key else servers,
    )


def _answer(survey: KeySurvey, key: str) -> str:
    if held := sum(map(survey.under_key, survey.resources)):
        bound = "" if all(item.exact for item in survey.resources if item.uses.of(key)) else "up to "
        return f"{key} cannot go: it holds {bound}{plural(held, 'object')}."
    if survey.verdict == "unproven":
        return f"Keep {key}: it is not proven that it can go."
    objects = plural(sum(holdings.objects for holdings in survey.resources), "object")
    return f"{key} can go: it holds none of {objects}, and no API server writes with it."


def _before_removal(survey: KeySurvey, key: str) -> Iterator[str]:
    empty = [item for item in survey.resources if item.asked and not item.objects]
    if unknown := [item.name for item in empty if not survey.write_key_is_known(item)]:
        yield f"Empty, so check in the configuration that {key} is not first for: {listed(unknown)}."
    if key != UNENCRYPTED:
        yield f"Keep a copy of {key} for as long as you keep etcd backups from before the rewrite."


def _entry(survey: KeySurvey, holdings: Holdings) -> Entry:
    under, problems = survey.under_key(holdings), survey.problems_of(holdings)
    return Entry(
        name=holdings.name,
        verdict="in-use" if under else "unproven" if problems else _state(holdings),
        ok=not problems,
        headline=_headline(holdings),
        problems=problems,
        quiet=not problems and not survey.by_name and (not holdings.objects or holdings.outside),
        data={
            "total": holdings.objects,
            "keys": dict(holdings.uses.keys.most_common()),
            "providers": dict(holdings.uses.providers.most_common()),
            "exact": holdings.exact,
            "writesWith": sorted(sum(survey.writes(holdings), Uses()).keys),
        }
        | ({"underKey": under, "objectsUnderKey": sorted(holdings.named)} if survey.key else {}),
    )


def _state(holdings: Holdings) -> str:
    keys = holdings.uses.keys
    if not holdings.objects:
        return "empty"
    if not keys[UNENCRYPTED]:
        return "encrypted"
    return "unencrypted" if len(keys) == 1 else "partly-encrypted"


def _headline(holdings: Holdings) -> str:
    objects, bound = plural(holdings.objects, "object"), "" if holdings.exact else "up to "
    if not holdings.objects:
        return "its keys could not be told" if holdings.problems else objects
    if holdings.outside:
        return f"{objects}: the encryption configuration does not cover it"
    counts = ", ".join(
        f"{bound}{count:,} " + ("not encrypted" if name == UNENCRYPTED else f"under {name}")
        for name, count in holdings.uses.keys.most_common()
    )
    providers = ", ".join(sorted(holdings.uses.providers.keys() - {UNENCRYPTED}))
    return f"{objects}: {counts}" + (f" ({providers})" if providers else "")
