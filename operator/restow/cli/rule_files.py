"""Reads the rule files that a command is given, and loads the Python functions that they name."""

import functools
import sys
import traceback
import types
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from restow.files.disk import label
from restow.files.reading import handwritten
from restow.model.facts import BadInput, Fact
from restow.rules.rule import Function, RuleSet
from restow.rules.syntax import parse_rule_files


def read_rules(paths: Sequence[str]) -> dict[tuple[str, str], RuleSet]:
    """Returns conversion rules, by group and kind."""
    with handwritten(*paths) as documents:
        if paths and not documents:
            raise BadInput(Fact("files.no-rules", files=list(map(label, paths))))
        return parse_rule_files(documents, _function)


def _function(place: str, reference: str) -> Function:
    """Loads a function. `reference` is FILE:NAME, relative to the rule file at `place`."""
    file, _, name = reference.rpartition(":")
    if not file or not name.isidentifier():
        raise BadInput(Fact("rules.not-a-function", reference=reference))
    path = Path(place.rpartition(":")[0]).parent / file
    function = getattr(_module(path), name, None)
    if not callable(function):
        raise BadInput(Fact("rules.no-function", file=path, name=name))
    told: set[str] = set()

    def call(*values: Any) -> Any:
        try:
            return function(*values)
        except Exception as error:
            # ValueError is how a function declines. Another error's message may quote an object's values.
            if not isinstance(error, ValueError) and (fault := _fault(error, path)) not in told:
                told.add(fault)
                click.echo(f"{fault} in {name}. The value is kept in the annotation.", err=True)
            raise

    return call


@functools.cache
def _module(path: Path) -> types.ModuleType:
    try:
        source = path.read_bytes()
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", str(error))
        raise BadInput(Fact("files.unreadable", file=path, cause=cause)) from None
    module = sys.modules[f"rules:{path}"] = types.ModuleType(f"rules:{path}")  # dataclasses look it up
    module.__file__ = str(path)
    try:
        exec(compile(source, path, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        raise BadInput(Fact("rules.module-failed", place=_fault(error, path), text=str(error))) from None
    return module


def _fault(error: BaseException, path: Path) -> str:
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
    return f"{path}{f':{frames[-1].lineno}' if frames else ''}: {type(error).__name__}"
