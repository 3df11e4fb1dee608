"""This says which versions of a CRD count as old."""

from restow.model.crd import Crd
from restow.model.facts import Command, restow
from restow.model.versions import precedes

# The deprecation warning that marks a version which a repair has put back.
RESTORED = "restow repair has put this version back for stranded objects, and will remove it again."


def restored_versions(crd: Crd) -> list[str]:
    return [name for name, version in crd.versions.items() if version.get("deprecationWarning") == RESTORED]


def is_outdated(crd: Crd, version: str) -> bool:
    """A served version that does not precede the storage version may be the next one, so it is left alone."""
    return version != crd.storage and (is_gone(crd, version) or precedes(version, crd.storage))


def is_gone(crd: Crd, version: str) -> bool:
    return version not in crd.served or version in restored_versions(crd)


def repair_command(crd: Crd, version: str, *flags: str) -> Command:
    named = () if is_outdated(crd, version) else ("--from", version)
    return restow("repair", crd.name, *named, *flags)
