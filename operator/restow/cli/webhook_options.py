"""Defines the flags that say how to reach a conversion webhook from outside its cluster."""

import contextlib
from pathlib import Path

import click

from restow.cli.common import Command, Parsed
from restow.model.facts import BadInput, Fact


def _parse_url(text: str) -> str:
    from yarl import URL

    with contextlib.suppress(ValueError):
        if (url := URL(text)).scheme in ("http", "https") and url.host:
            return text
    raise BadInput(Fact("authoring.not-a-url", text=text))


_url = click.option("--url", type=Parsed("url", _parse_url), help="Call the webhook at this address.")
_ca_file = click.option(
    "--ca-file",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Trust this for the webhook. Default: the CRD's caBundle.",
)
_server_name = click.option(
    "--tls-server-name", metavar="NAME", help="The name in its certificate, if not the URL's."
)


def webhook_options(command: Command) -> Command:
    """Gives the command `url`, `ca_file` and `tls_server_name`."""
    return _url(_ca_file(_server_name(command)))
