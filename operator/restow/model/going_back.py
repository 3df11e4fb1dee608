"""The commands that move a CRD's objects to another version, where that is the way out."""

from restow.model.crd import Crd
from restow.model.facts import Fact, Remedy, restow
from restow.model.installers import managed_by


def moving_to(crd: Crd, version: str, *flags: str) -> tuple[Remedy, ...]:
    """Returns the commands that serve a version if need be, and migrate every object to it."""
    serve = () if version in crd.served else (restow("retire", crd.name, version, "--undo"),)
    if version != crd.storage:
        skip = ("--skip-check", "ManagedElsewhere") if managed_by(crd) else ()
        flags = ("--to", version, *skip, *flags)
    return (*serve, restow("migrate", crd.name, *flags))


def going_back(crd: Crd, version: str, *flags: str) -> tuple[Fact | None, tuple[Remedy, ...]]:
    """Returns a caveat about the CRD's installer, if it has one, and the commands.

    An installer cannot do it: the earlier release may lack a version that storedVersions now lists.
    """
    installer = managed_by(crd)
    caveat = Fact("restore.installer-moves-flag", installer=installer) if installer else None
    return caveat, moving_to(crd, version, *flags)
