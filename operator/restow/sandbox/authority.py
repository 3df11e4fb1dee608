"""Keeps a throwaway certificate authority in a folder."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from restow.model.certificates import certify


class KeyPair(NamedTuple):
    certificate: Path
    key: Path


class Authority:
    def __init__(self, folder: Path) -> None:
        self._own = certify("CN=restow sandbox", [], _in_days(-30), _in_days(365))
        self.certificate = folder / "ca.crt"
        self.certificate.write_bytes(self._own.pem()[0])

    def issue(self, name: str, *, group: str = "sandbox", days: float = 365) -> KeyPair:
        """Issues a certificate for a server on loopback, and for a client called `name` in `group`."""
        hosts = ["localhost", "127.0.0.1"]
        issued = certify(f"O={group},CN={name}", hosts, _in_days(-30), _in_days(days), self._own)
        pair = KeyPair(self.certificate.with_name(f"{name}.crt"), self.certificate.with_name(f"{name}.key"))
        for file, data in zip(pair, issued.pem(), strict=True):
            file.write_bytes(data)
        return pair


def _in_days(days: float) -> datetime:
    return datetime.now(UTC) + timedelta(days=days)
