"""The guard's certificate, and the token by which it knows the API server.

An API server shows no certificate to a webhook unless its administrator arranges that, which a managed
cluster does not allow. So the token is the end of the webhook's address, which few may read.
"""

import base64
import contextlib
import secrets
import ssl
import tempfile
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from cryptography import x509

from restow.model.certificates import certify, host_name
from restow.model.guard import NAME
from restow.model.values import Json

_LIFE = timedelta(days=3650)
_CLOCKS_DIFFER = timedelta(days=1)
_KEYS = ("tls.crt", "tls.key", "token")


@dataclass(frozen=True)
class Identity:
    certificate: bytes  # in PEM. It is its own authority, so there is no second key to keep.
    key: bytes = field(repr=False)
    token: bytes = field(repr=False)

    @property
    def secret_data(self) -> Json:
        values = (self.certificate, self.key, self.token)
        return {key: base64.b64encode(value).decode() for key, value in zip(_KEYS, values, strict=True)}

    @property
    def expires(self) -> float:
        return x509.load_pem_x509_certificate(self.certificate).not_valid_after_utc.timestamp()

    def serves(self, host: str, now: float) -> bool:
        """Says whether it names the host, and has half of its life before it."""
        extensions = x509.load_pem_x509_certificate(self.certificate).extensions
        named = any(
            isinstance(item.value, x509.SubjectAlternativeName) and host_name(host) in item.value
            for item in extensions
        )
        return named and self.expires - now > _LIFE.total_seconds() / 2

    def tls(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        with tempfile.NamedTemporaryFile(buffering=0) as pem:  # ssl reads keys from files only
            pem.write(self.certificate + self.key)
            context.load_cert_chain(pem.name, password="")
        return context


def identity_in(secret: Json | None) -> Identity | None:
    """Returns None for a Secret that has not been filled, or is damaged."""
    with contextlib.suppress(KeyError, TypeError, ValueError, ssl.SSLError):
        identity = Identity(*(base64.b64decode((secret or {})["data"][key]) for key in _KEYS))
        identity.tls()
        return identity if identity.token.isalnum() else None
    return None


def new_identity(host: str, now: float, token: bytes | None = None) -> Identity:
    moment, subject = datetime.fromtimestamp(now, UTC), f"CN={NAME} {secrets.token_hex(4)}"
    certificate, key = certify(subject, [host], moment - _CLOCKS_DIFFER, moment + _LIFE).pem()
    return Identity(certificate, key, token or secrets.token_hex(16).encode())
