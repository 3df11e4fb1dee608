"""These are the words for the check Traffic."""

from restow.model.facts import Fact
from restow.report.wording import fill, words
from restow.report.words import Words

_FIND = (
    "Move that client to the storage version. Metrics do not name it, but restow callers finds it in an "
    "audit log."
)


def _joined(*sentences: object) -> str:
    return " ".join(words(item) for item in sentences if item)


def _watched(version: str, count: int, why: Fact | None, saw: Fact) -> tuple[str, str]:
    subject = f"{count:,} watches are" if count > 1 else "A watch is"
    return _joined(f"{subject} open on {version}.", why, saw), _FIND


def _quiet(version: str, quiet: float, why: Fact | None, saw: Fact) -> str:
    return _joined(fill("No client called {} in {:duration}.", version, quiet), why, saw)


def _discounted(count: int, how: Fact) -> str:
    if count == 1:
        return f"One watch was discounted as that of kube-controller-manager: {words(how)}."
    return f"{count} watches were discounted as the control plane's: {words(how)}."


WORDS: Words = {
    "saw": "restow saw {seen} of {servers:#API server}.",
    "watched": _watched,
    "called": (
        "{version} was called inside the quiet period of {quiet:duration}, last noticed at {last:time}. "
        "{saw}",
        _FIND,
    ),
    "quiet": _quiet,
    "watching": "Watching for calls to {version} until {until:time}.",
    "listening": (
        "Waiting for an event that shows whose watch is open on {version}: a change to any object, or a "
        "bookmark, which takes about a minute."
    ),
    "servers-silent": "{saw} Watching for a minute whether the others have ended.",
    "servers-unseen": (
        "{saw}",
        "Reach them through an address that balances over all of them, or skip the check Traffic.",
    ),
    "unidentified": (
        "A watch is open on {version}, and restow cannot tell if it is kube-controller-manager's. {why}",
        "An audit log settles it too, with the flag --audit-log. Or skip the check Traffic.",
    ),
    "no-event": (
        "In {patience:duration} no event showed what the watch asks for. Change a label of any object while "
        "restow watches, or let restow retire unserve the version, which makes an event itself."
    ),
    "newer-server": "restow does not know the events of Kubernetes {server}. Upgrade restow.",
    "never-preferred": "It is not kube-controller-manager's: Kubernetes has never preferred this version.",
    "leader-is-newer": (
        "It is not kube-controller-manager's: that has led since {since:time}, when Kubernetes already "
        "preferred another version."
    ),
    "too-many": "The control plane accounts for {most} at most.",
    "not-packed": "It is not kube-controller-manager's alone, whose watch gets only packed metadata.",
    "discounted": _discounted,
    "as-before": "it keeps watching a version that Kubernetes once preferred",
    "by-count": "it never lets go of a version that Kubernetes has preferred, and no other watch is open",
    "by-events": "the events are packed metadata, from the whole cluster",
    "by-audit-log": "The open watches were discounted, as the audit log shows no client's.",
    "no-objects": (
        "One watch was taken for that of kube-controller-manager. The CRD has no objects, so no event could "
        "confirm that."
    ),
    "explained": "The audit log accounts for the calls that the API servers count. {logged}",
    "with-log": "{counted} {logged}",
    "metric-missing": "The API server's metrics lack {name}, or it has other labels than restow knows.",
    "metrics-damaged": "The API server's metrics are not in Prometheus' text format.",
}
