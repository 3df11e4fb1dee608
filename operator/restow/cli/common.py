"""Holds what the commands share: kubectl's flags, argument types, exit statuses and the login."""

from __future__ import annotations

import dataclasses
import enum
import functools
import gc
from collections.abc import Awaitable, Callable, Coroutine
from typing import TYPE_CHECKING, Any, TypeVar

import click

from restow.model.durations import parse_duration
from restow.model.facts import BadInput, Fact, Problem, RestowError
from restow.model.reasons import Reason

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

    from restow.kube.client import Api
    from restow.kube.login import Target

T = TypeVar("T")
Command = Callable[..., Any]


class Exit(enum.IntEnum):
    OK = 0
    BLOCKED = 1
    USAGE = 2
    NO_CLUSTER = 3


class Parsed(click.ParamType[Any]):
    """Reads an argument with one of the model's parsers."""

    def __init__(self, name: str, parse: Callable[[str], Any]) -> None:
        self.name = name
        self._parse = parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value) if isinstance(value, str) else value
        except BadInput as error:
            from restow.report.wording import words

            self.fail(words(error), param, ctx)


DURATION = Parsed("duration", parse_duration)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Cluster:
    """Holds kubectl's flags, which may name several clusters."""

    kubeconfig: str | None = None
    contexts: tuple[str, ...] = ()
    all_contexts: bool = False
    as_user: str | None = None
    as_groups: tuple[str, ...] = ()
    timeout: float | None = None

    @property
    def fleet(self) -> bool:
        return self.all_contexts or len(set(self.contexts)) > 1

    def targets(self) -> list[Target]:
        from restow.kube.login import Target, context_names

        if self.all_contexts and self.contexts:
            raise click.UsageError("Choose --context or --all-contexts, not both.")
        target = Target(
            kubeconfig=self.kubeconfig,
            as_user=self.as_user,
            as_groups=self.as_groups,
            may_prompt=not self.fleet,
        )
        contexts = context_names(target) if self.all_contexts else dict.fromkeys(self.contexts)
        return [dataclasses.replace(target, context=context) for context in contexts] or [target]

    def require_one(self) -> None:
        if self.fleet:
            raise click.UsageError("This command works on one cluster at a time. Give one --context.")

    @property
    def unanswered(self) -> Fact:
        return Fact("cli.unanswered", seconds=self.timeout)

    @property
    def unfinished(self) -> Fact:
        return Fact("cli.unfinished", seconds=self.timeout)

    def run(self, work: Callable[[Api], Awaitable[T]]) -> T:
        """Logs in and works, for a command that prints no report. The others use the runner."""
        import asyncio

        from restow.kube.client import connect
        from restow.kube.errors import NoCluster

        self.require_one()

        async def connected() -> T:
            api = None
            try:
                async with asyncio.timeout(self.timeout or None), connect(self.targets()[0]) as api:
                    return await work(api)
            except TimeoutError:
                raise (
                    Problem(Reason.TIMEOUT, self.unfinished) if api else NoCluster(self.unanswered)
                ) from None

        return run_loop(connected())


def run_loop(main: Coroutine[Any, Any, T]) -> T:
    import asyncio

    import uvloop

    # Or every page of objects would make the collector walk all that has been imported.
    gc.freeze()
    gc.set_threshold(20_000)
    with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
        runner.get_loop().set_exception_handler(_unless_a_closed_connection)
        return runner.run(main)


def _unless_a_closed_connection(loop: AbstractEventLoop, context: dict[str, Any]) -> None:
    """Drops uvloop's traceback for a request that is given up at the end of its TLS handshake."""
    if "transport" not in context:
        loop.default_exception_handler(context)


def exit_status(error: RestowError) -> Exit:
    from restow.kube.errors import NoCluster

    if isinstance(error, NoCluster):
        return Exit.NO_CLUSTER
    return Exit.USAGE if isinstance(error, BadInput) else Exit.BLOCKED


def cluster_options(command: Command) -> Command:
    """Adds kubectl's flags, and passes them on as `cluster`. They may also precede the command's name."""

    @click.option("--kubeconfig", metavar="FILE", help="Default: KUBECONFIG, then ~/.kube/config.")
    @click.option(
        "--context",
        "contexts",
        metavar="NAME",
        multiple=True,
        help="The kubeconfig's context. A command that only reads takes several.",
    )
    @click.option("--all-contexts", is_flag=True, help="Read every cluster of the kubeconfig.")
    @click.option("--as", "as_user", metavar="USER", help="The user to impersonate.")
    @click.option("--as-group", "as_groups", metavar="GROUP", multiple=True, help="A group to impersonate.")
    @click.option("--timeout", type=DURATION, help="Give up after this long. Default: never.")
    @functools.wraps(command)
    def with_cluster(**arguments: Any) -> Any:
        flags = {field.name: arguments.pop(field.name) for field in dataclasses.fields(Cluster)}
        context = click.get_current_context()
        earlier = context.obj or Cluster()
        flags["contexts"] = earlier.contexts + flags["contexts"]
        context.obj = dataclasses.replace(earlier, **{key: value for key, value in flags.items() if value})
        return command(cluster=context.obj, **arguments)

    return with_cluster


def complete_crds(context: click.Context, _: click.Parameter, start: str) -> list[str]:
    from restow.kube.crds import crd_names

    flags = {**context.find_root().params, **{key: value for key, value in context.params.items() if value}}
    cluster = Cluster(
        kubeconfig=flags.get("kubeconfig"), contexts=(flags.get("contexts") or ())[:1], timeout=3
    )
    try:
        return [name for name in cluster.run(crd_names) if name.startswith(start)]
    except RestowError:
        return []
