"""Makes the X.509 certificates of the guard and of the sandbox."""

import contextlib
import ipaddress
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

_PEM = serialization.Encoding.PEM


class Certified(NamedTuple):
    certificate: x509.Certificate
    key: ec.EllipticCurvePrivateKey

    def pem(self) -> tuple[bytes, bytes]:
        """Returns the certificate and the key, in the form that an API server takes for any key."""
        form = serialization.PrivateFormat.TraditionalOpenSSL
        return self.certificate.public_bytes(_PEM), self.key.private_bytes(
            _PEM, form, serialization.NoEncryption()
        )


def certify(
    subject: str, hosts: Sequence[str], begins: datetime, ends: datetime, signer: Certified | None = None
) -> Certified:
    """Makes a key and its certificate, for a subject such as CN=alice. An authority has no hosts."""
    name, key = x509.Name.from_rfc4514_string(subject), ec.generate_private_key(ec.SECP256R1())
    issuer, signing_key = (signer.certificate.subject, signer.key) if signer else (name, key)
    use = x509.SubjectAlternativeName(map(host_name, hosts)) if hosts else x509.BasicConstraints(True, None)
    certificate = (
        x509.CertificateBuilder(issuer, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(begins)
        .not_valid_after(ends)
        .add_extension(use, critical=not hosts)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signing_key.public_key()), False)
        .sign(signing_key, hashes.SHA256())
    )
    return Certified(certificate, key)


def host_name(host: str) -> x509.GeneralName:
    with contextlib.suppress(ValueError):
        return x509.IPAddress(ipaddress.ip_address(host))
    return x509.DNSName(host)
