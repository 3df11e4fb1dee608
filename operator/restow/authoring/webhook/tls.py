"""Serves a certificate that follows its files."""

import ssl
from pathlib import Path

import structlog
from cryptography import x509

from restow.model.facts import BadInput, Fact

log = structlog.get_logger(__name__)


class Certificate:
    """The files are read at each handshake. Those are rare, as the API server keeps its connections."""

    def __init__(self, certificate: Path, key: Path) -> None:
        self._files = certificate, key
        self._contents: list[bytes] = []
        self.expires = 0.0
        self._load()
        self.context = self._current
        self.context.sni_callback = self._choose  # also called when the client sends no name

    def _choose(self, connection: ssl.SSLObject | ssl.SSLSocket, *_: object) -> None:
        try:
            if self._load():
                log.info("reloaded the certificate")
        except BadInput as error:  # between the writes of the two files, they do not match
            log.warning("kept the earlier certificate", error=error)
        connection.context = self._current

    def _load(self) -> bool:
        certificate, key = self._files
        try:
            contents = [file.read_bytes() for file in self._files]
            if contents == self._contents:
                return False
            self._contents = contents
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate, key, password="")  # never ask at a terminal
            self.expires = x509.load_pem_x509_certificate(contents[0]).not_valid_after_utc.timestamp()
        except (ssl.SSLError, ValueError):
            raise BadInput(Fact("authoring.no-certificate", certificate=certificate, key=key)) from None
        except OSError as error:
            raise BadInput(Fact("files.unreadable", file=error.filename, cause=error.strerror)) from None
        self._current = context
        return True
