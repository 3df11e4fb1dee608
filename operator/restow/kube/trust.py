"""Trusts a server's certificate as Go does, and so as kubectl and the API server do."""

import ssl
from typing import Any


class _Context(ssl.SSLContext):
    server_name: str | None = None

    def wrap_bio(  # type: ignore[override]
        self, *arguments: Any, server_hostname: str | None = None, **options: Any
    ) -> ssl.SSLObject:
        # Here rather than on each request, where the SOCKS connector would ignore it.
        options["server_hostname"] = self.server_name or server_hostname
        return super().wrap_bio(*arguments, **options)


def client_tls(authorities: bytes, server_name: str | None = None) -> ssl.SSLContext:
    """Makes the TLS context of a client. With no authority given, the system's are trusted."""
    context = _Context(ssl.PROTOCOL_TLS_CLIENT)
    context.server_name = server_name
    if authorities:  # Go skips whatever surrounds the PEM blocks, and Python takes only ASCII
        context.load_verify_locations(cadata=authorities.decode("ascii", "ignore"))
    else:
        context.load_default_certs()
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # not only a root may be the anchor
    context.hostname_checks_common_name = False
    return context
