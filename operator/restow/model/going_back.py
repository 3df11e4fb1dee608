"""The commands that move a CRD's storage flag back, where that is the way out."""

from restow.model.crd import Crd
from restow.model.facts import Fact, Remedy, restow
from restow.model.installers import managed_by


def going_back(crd: Crd, version: str, *flags: str) -> tuple[Fact | None, tuple[Remedy, ...]]:
    """Returns a caveat about the CRD's installer, if it has one, and the commands.

    An installer cannot do it: the earlier release may lack a version that storedVersions now lists.
    """
    installer = managed_by(crd)
    serve = () if version in crd.served else (restow("retire", crd.name, version, "--undo"),)
    skip = ("--skip-check", "ManagedElsewhere") if installer else ()
    caveat = Fact("restore.installer-moves-flag", installer=installer) if installer else None
    return caveat, (*serve, restow("migrate", crd.name, "--to", version, *skip, *flags))
