"""Advice that repeats the user's own command keeps what they typed."""

import click

from restow.cli.invocation import TYPED, invocation
from restow.cli.main import main
from restow.model.facts import Again


def typed(verb, *arguments):
    with click.Context(main.get_command(None, verb), info_name=verb) as context:
        context.meta[TYPED] = arguments
        return invocation([("--context", "eu")])


def test_flags_and_operands_are_kept_but_not_the_form_of_the_report():
    again = typed(
        "restore", "my backup", "--overwrite", "--path=spec.a", "--dry-run", "-ojson", "--context", "eu"
    )

    assert again.spell(Again(adding=("--path", "spec.b"), without=("--dry-run",))) == (
        "restow --context eu restore 'my backup' --path spec.a --overwrite --path spec.b"
    )
