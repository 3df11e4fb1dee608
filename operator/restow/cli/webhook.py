"""restow webhook"""

from pathlib import Path

import click

from restow.cli.common import Cluster, cluster_options
from restow.cli.logs import configure_logging, log_format_option
from restow.model.facts import BadInput, Fact

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command("webhook")
@click.option(
    "--rules", "rule_paths", metavar="PATH", multiple=True, help="A rule file, or a folder of them."
)
@click.option(
    "--crd", "crd_paths", metavar="PATH", multiple=True, help="Read the CRDs from here, not from the cluster."
)
@click.option("--tls-cert", type=_FILE, required=True, help="The certificate, in PEM. Reloaded on change.")
@click.option("--tls-key", type=_FILE, required=True, help="Its key, in PEM.")
@click.option("--host", default="", help="The address to listen on. Default: all.")
@click.option("--port", type=click.IntRange(0, 65535), default=9443, show_default=True)
@click.option(
    "--max-review-mib", type=click.IntRange(1), default=64, show_default=True, help="Refuse larger requests."
)
@log_format_option
@cluster_options
def command(
    cluster: Cluster,
    rule_paths: tuple[str, ...],
    crd_paths: tuple[str, ...],
    tls_cert: Path,
    tls_key: Path,
    host: str,
    port: int,
    max_review_mib: int,
    log_format: str | None,
) -> None:
    """Serve a lossless conversion webhook from rules.

    It answers at /convert for the kinds in the rule files, and for every CRD that has rules in its
    annotation restow.dev/conversion.
    """
    import uvloop

    from restow.authoring.webhook.catalog import Catalog
    from restow.authoring.webhook.server import Server
    from restow.authoring.webhook.tls import Certificate
    from restow.cli.rule_files import read_rules
    from restow.files.reading import read_crds
    from restow.report.wording import load_all_words, words

    configure_logging(log_format)
    load_all_words()
    catalog = Catalog(read_rules(rule_paths))
    server = Server(catalog, Certificate(tls_cert, tls_key), host, port, max_review_mib << 20, words)
    if not crd_paths:
        return cluster.run(server.serve_beside)
    catalog.start(read_crds(crd_paths), crd_paths)
    if not catalog.conversions:
        raise BadInput(Fact("authoring.no-rules"))
    return uvloop.run(server.serve())
