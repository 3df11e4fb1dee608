"""The request that the API server puts to the guard, and the verdict on it."""

import contextlib
import enum
import hashlib
from dataclasses import dataclass

from restow.kube import errors
from restow.model.crd import Crd
from restow.model.facts import BadInput, Notice
from restow.model.guard import ALLOW_DELETE, ALLOW_LOSS, MODE
from restow.model.paths import Path, parse_path, split_paths
from restow.model.values import Json, encode

# These say nothing about the CRD, so they give no verdict, and the client is asked to try again.
NO_VERDICT = (errors.Throttled, errors.EtcdUnavailable, errors.Unreachable, errors.Expired)


class Operation(enum.StrEnum):
    CHANGE = "change"
    DELETE = "delete"
    PRUNE = "prune"


@dataclass(frozen=True, kw_only=True)
class Review:
    operation: Operation
    present: Crd
    proposed: Crd  # for a deletion, the same as `present`
    user: str = ""
    dry_run: bool = False

    def _annotations(self, key: str) -> list[str]:
        """One counts whether it is on the CRD in the cluster or in the request."""
        return [crd.annotations[key] for crd in (self.present, self.proposed) if key in crd.annotations]

    @property
    def allowed_losses(self) -> list[str]:
        return split_paths(",".join(self._annotations(ALLOW_LOSS)))

    @property
    def allowed_paths(self) -> tuple[Path, ...]:
        """Reads the paths whose loss the annotations allow. What is no path allows nothing."""
        paths = []
        for text in self.allowed_losses:
            with contextlib.suppress(BadInput):
                paths.append(parse_path(text))
        return tuple(paths)

    @property
    def may_delete(self) -> bool:
        return "true" in self._annotations(ALLOW_DELETE)

    @property
    def only_warns(self) -> bool:
        return "warn" in self._annotations(MODE)

    @property
    def key(self) -> bytes:
        """Returns a digest that is the same for a retry of the request."""
        proposed = self.proposed
        asked = [self.operation, proposed.spec, proposed.stored, self.allowed_losses, self.may_delete]
        about = [self.present.uid, self.present.revision.generation, self.present.stored]
        return hashlib.sha256(encode([asked, about], sort_keys=True)).digest()


def read_review(request: Json) -> Review:
    """Takes an AdmissionRequest. One of a collection's deletions has no name, so `oldObject` gives it."""
    present = Crd(request["oldObject"])
    operation = Operation.PRUNE if request.get("subResource") else Operation.CHANGE
    if request["operation"] == "DELETE":
        operation = Operation.DELETE
    return Review(
        operation=operation,
        present=present,
        proposed=present if operation is Operation.DELETE else Crd(request["object"]),
        user=request["userInfo"].get("username", ""),
        dry_run=bool(request.get("dryRun")),
    )


@dataclass(frozen=True, kw_only=True)
class Verdict:
    harms: tuple[Notice, ...] = ()  # certain, and to objects that exist
    allowed: tuple[Notice, ...] = ()  # harms that an annotation lets through
    doubts: tuple[Notice, ...] = ()  # what is unproven, or a mere risk
    revision: str = ""  # etcd's before the objects were read, if a later write could change the verdict
