"""These are the words of `restow keys`."""

from restow.keys.counters import UNENCRYPTED
from restow.keys.removal import Holdings
from restow.report.words import Words

_MOST_SHOWN = 10


def _in_use(key: str, holdings: Holdings, may_rewrite: bool) -> tuple[str, str]:
    named = sorted(holdings.named)[:_MOST_SHOWN]
    shown = ", ".join(named)
    if holdings.uses.of(key) > len(named):
        shown += " and others" if holdings.exact else ", and perhaps others"
    state = "Not encrypted" if key == UNENCRYPTED else f"Under {key}"
    cause = f"{state}: {shown}." if named else f"Another client keeps {key}'s counter moving."
    if holdings.outside:
        return cause, "Add the resource to the encryption configuration."
    return cause, "Write them again:" if may_rewrite else ""


WORDS: Words = {
    "in-use": _in_use,
    "still-writes": "{key} is still written with, on {writing} of {servers:#API server}. "
    "First put another key ahead of it, on every API server.",
    "never-used": "No API server has used a key named {key} since it started. If that is no mistake, "
    "it is enough that the key that you keep comes first, and holds every object:",
    "no-resource-labels": "Before Kubernetes 1.32, the counters do not say which key writes which resource. "
    "Check in each API server's configuration that {key} comes first for none.",
    "write-key-unknown": "No write since the configuration was loaded shows which key now encrypts "
    "{resources:list}. {fix}",
    "write-through-each": "Write one such object through each API server, and ask again.",
    "create-one": "Create one such object, and ask again with --probe.",
    "probe": "An empty patch to one object will:",
    "reads-uncounted": "The API servers counted {counted:,} decryptions for {reads:,} reads. "
    "Either encryption at rest is not configured, or {series} is turned off, or the reads went elsewhere.",
    "unreadable": "{names:list} cannot be read. See why with kubectl get, and mend that.",
    "not-served": "It cannot be listed now. Serve it again, or read its key prefixes in etcd.",
    "stored-elsewhere": "An aggregated API server stores it. Read its key prefixes in etcd, or leave it out.",
    "no-right": "{error}. Grant that right.",
    "no-leases": "No API server holds a Lease in kube-system, so restow cannot tell how many there are. "
    "Turn on their feature gate APIServerIdentity.",
    "servers-missed": "restow reached {reached} of {total} API servers. "
    "Use an address that balances over all of them.",
    "servers-alike": "The metrics do not tell one API server from another.",
    "server-stopped": "An API server stopped answering during the run. Run it again.",
    "server-changed": "An API server started, or reloaded its encryption configuration, during the run. "
    "Run it again when they have all settled.",
    "configurations-differ": "The API servers have different encryption configurations. "
    "Give them all the same file, and restart them or wait for their reload.",
}
