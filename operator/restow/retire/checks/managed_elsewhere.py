"""This finds an installer that would undo the change to the CRD."""

from restow.model.checks import Check, Result
from restow.model.crd import Crd
from restow.model.facts import Fact
from restow.model.installers import change_at_source, managed_by


def check_installer(crd: Crd, version: str) -> Check:
    unserve = Fact("retire.set-served", version=version, served=False)
    change = unserve if version in crd.served else Fact("retire.remove", version=version)
    if (installer := managed_by(crd)) is None:
        return Check("ManagedElsewhere", Result.PASSED, Fact("retire.no-installer"))
    return Check("ManagedElsewhere", Result.FAILED, change_at_source(crd, change), (installer,))
