"""The names by which restow's commands, its guard and the guard's installation know each other."""

from restow.model.crd import Crd
from restow.model.resources import MIGRATIONS, Resource
from restow.model.values import Json

NAME = "restow-guard"  # of its webhook configuration, its Service and its Secret
WEBHOOK = "guard.restow.dev"
CONFIGURATIONS = Resource("admissionregistration.k8s.io", "v1", "validatingwebhookconfigurations")

# Annotations of a CRD.
ALLOW_LOSS = "restow.dev/allow-loss"
ALLOW_DELETE = "restow.dev/allow-delete"
MODE = "restow.dev/guard"
JUDGED = "restow.dev/judged"  # the generation whose next change a command of restow's has judged already

# The guard refuses a Migration with this label, to show that it answers.
PROBE: Json = {
    "apiVersion": MIGRATIONS.api_version,
    "kind": "Migration",
    "metadata": {"generateName": "probe-", "labels": {"restow.dev/guard-probe": "true"}},
    "spec": {"crd": "probes.restow.dev"},
}


def judged(manifest: Json, present: Crd) -> Json:
    """Returns the manifest with a pass for the guard, good for the next change of `present` alone."""
    metadata = manifest["metadata"]
    annotations = (metadata.get("annotations") or {}) | {JUDGED: str(present.revision.generation)}
    return manifest | {"metadata": metadata | {"annotations": annotations}}
