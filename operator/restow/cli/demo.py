"""restow demo"""

import click


@click.command("demo", context_settings={"show_default": True})
@click.option(
    "--objects", metavar="N", type=click.IntRange(0, 99999), default=1000, help="How many to migrate."
)
@click.option(
    "--kubernetes",
    metavar="VERSION",
    help="Default: the programs in KUBEBUILDER_ASSETS, else RESTOW_KUBERNETES, else 1.34.",
)
@click.option("--keep", is_flag=True, help="Leave the control plane and the operator running until Ctrl-C.")
def command(objects: int, kubernetes: str | None, keep: bool) -> None:
    """Show an upgrade and a retirement on a real local control plane."""
    from restow.cli.tour import show_tour

    show_tour(objects, kubernetes, keep=keep)
