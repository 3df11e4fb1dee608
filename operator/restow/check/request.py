"""Holds what the user gives `check -f`, and `upgrade` with it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # --against needs no client
    from restow.callers.call_log import CallLog
    from restow.check.foreseen import Foreseen
    from restow.check.installer_apply import Apply
    from restow.check.waivers import Waiver
    from restow.files.reading import Release
    from restow.model.crd import Crd
    from restow.render.releases import Releases
    from restow.sandbox.controlplane import Sandboxes


@dataclass(frozen=True, kw_only=True)
class Request:
    files: Release
    releases: Releases | None = None  # what `files` came from, if from a repository's pins
    foreseen: Foreseen | None = None  # if they came from a Helm command
    strict: bool = False
    quiet: float = 5.0
    waivers: Sequence[Waiver] = ()
    audit_log: CallLog | None = None
    manifests: Sequence[str] = ()
    sandbox: Sandboxes | None = None
    may_touch: bool = False  # an idle object may be written, to see who watches: only in a real upgrade
    # How a present CRD is taken to the release's, if not in the way of its installer.
    apply: Callable[[Crd, Crd], Apply] | None = None
