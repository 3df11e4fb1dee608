"""A checkpoint says how far a pass has come."""

from dataclasses import dataclass, replace

from restow.model.crd import Crd, Revision
from restow.model.findings import Tally


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    revision: Revision
    sources: tuple[str, ...]
    # etcd's revision when the pass began, after settling. Any later write was stored in the new version.
    watermark: str
    token: str  # where the list goes on; empty once every object has been seen
    tally: Tally

    def holds_for(self, crd: Crd) -> bool:
        return crd.revision.continues(self.revision) and set(crd.stale) <= set(self.sources)

    def voided(self) -> "Checkpoint":
        """Returns one that holds for no CRD, and only tells the next pass what was at risk."""
        return replace(self, revision=Revision("", 0, ""))


def written_since(watermark: str, resource_version: str) -> bool:
    """Tells whether an object is newer than a revision of etcd. What is no number proves nothing."""
    return watermark.isdecimal() and resource_version.isdecimal() and int(resource_version) > int(watermark)
