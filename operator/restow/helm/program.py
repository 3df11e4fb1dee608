"""Runs the user's helm with no shell, on the cluster that restow uses."""

import asyncio
import contextlib
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from restow.files.disk import read_bytes
from restow.helm.arguments import GLOBAL, HelmCommand, Word
from restow.kube.login import Login, Target
from restow.model.facts import BadInput, Fact, Problem
from restow.model.reasons import Reason
from restow.model.redaction import harmless_in_helm
from restow.model.values import Json, decode

_FILE_FLAGS = ("--values", "--set-file")


@dataclass(frozen=True)
class Answer:
    verb: str
    status: int
    output: str = field(repr=False)
    complaint: str = field(repr=False)

    def require(self) -> str:
        """Returns the output, or raises the failure, without any value that Helm has quoted."""
        if self.status:
            said = harmless_in_helm(self.complaint)
            raise Problem(Reason.HELM_FAILED, Fact("helm.refused", verb=self.verb, said=said))
        return self.output


def _files(word: Word) -> Iterator[tuple[str, str]]:
    """Yields each path of a flag that names files, after the key that stands before it."""
    for item in (word.value or "").split(","):
        key, equals, path = item.partition("=") if word.flag == "--set-file" else ("", "", item)
        yield key + equals, path


def read_pipes(command: HelmCommand) -> dict[str, bytes]:
    """Reads the values that can be read only once, as Helm is run several times."""
    paths = dict.fromkeys(path for word in command.only(_FILE_FLAGS) for _, path in _files(word))
    return {
        path: read_bytes(path)
        for path in paths
        if path in ("-", "/dev/stdin") or path.startswith("/dev/fd/") or Path(path).is_fifo()
    }


@dataclass(frozen=True)
class Helm:
    command: HelmCommand
    pipes: Mapping[str, bytes] = field(repr=False)

    def aimed(self, target: Target, login: Login) -> "Helm":
        """Returns the command with restow's cluster spelled out, and refuses one that names another."""
        command = self.command
        for flag, variable, own in (
            ("--kube-context", "HELM_KUBECONTEXT", login.context),
            ("--kube-apiserver", "HELM_KUBEAPISERVER", login.server),
        ):
            given = command.value(flag) or os.environ.get(variable)
            if given and given.rstrip("/") != own.rstrip("/"):
                raise BadInput(Fact("helm.other-cluster", by=flag if command.value(flag) else variable))
        if (file := command.value("--kubeconfig")) and _resolved(file) != _resolved(target.paths):
            raise BadInput(Fact("helm.other-cluster", by="--kubeconfig"))
        if _resolved(target.paths).is_fifo():
            raise BadInput(Fact("helm.piped-kubeconfig"))
        aim = [
            ("--kubeconfig", target.kubeconfig and str(_resolved(target.kubeconfig))),
            ("--kube-context", None if login.own_namespace else login.context),
            ("--kube-as-user", target.as_user),
            *(("--kube-as-group", group) for group in target.as_groups),
        ]
        words = (*(Word(flag, value) for flag, value in aim if value), *command.words)
        return replace(self, command=replace(command, words=words))

    async def namespace(self) -> str:
        return (await self._ask("env", "HELM_NAMESPACE")).require().strip()

    async def major_version(self) -> int:
        version = re.search(r"\d+", (await self._ask("version", "--short")).require())
        return int(version[0]) if version else 3

    async def history(self, release: str) -> list[Json]:
        """Returns a release's revisions, the oldest first. It has none if it is not installed."""
        answer = await self._ask("history", release, "--output=json")
        if answer.status and "release: not found" in answer.complaint:
            return []
        return sorted(decode(answer.require()), key=lambda item: item["revision"])

    async def get(self, part: str, release: str, revision: int, *flags: str) -> str:
        return (await self._ask("get", part, release, f"--revision={revision}", *flags)).require()

    async def _ask(self, verb: str, *arguments: str) -> Answer:
        """Runs another of Helm's commands in the same cluster and namespace."""
        return await self.run(verb, [*(Word("", item) for item in arguments), *self.command.only(GLOBAL)])

    async def run(self, verb: str, words: Sequence[Word], *, shown: bool = False) -> Answer:
        """With `shown`, Helm has the terminal. It prints to standard error, as the report has the output."""
        stream = sys.stderr.fileno() if shown else subprocess.PIPE
        with self._arguments(words) as (arguments, descriptors):
            try:
                process = subprocess.Popen(  # noqa: ASYNC220
                    ["helm", verb, *arguments],
                    stdin=None if shown else subprocess.DEVNULL,
                    stdout=stream,
                    stderr=stream,
                    pass_fds=descriptors,
                )
            except OSError as error:
                raise BadInput(Fact("helm.cannot-start", cause=error.strerror)) from None
            ending = asyncio.ensure_future(asyncio.to_thread(process.communicate))
            try:
                printed = await asyncio.shield(ending)
            except asyncio.CancelledError:
                process.terminate()  # Helm then marks its revision as failed, and the next run can begin
                await asyncio.shield(ending)
                raise
        output, complaint = ((data or b"").decode(errors="replace") for data in printed)
        return Answer(verb, process.returncode, output, complaint)

    @contextlib.contextmanager
    def _arguments(self, words: Sequence[Word]) -> Iterator[tuple[list[str], list[int]]]:
        """What came from a pipe is handed over in a file that has no name, so that no kill leaves it."""
        descriptors: list[int] = []
        with contextlib.ExitStack() as stack:

            def readable(path: str) -> str:
                if path not in self.pipes:
                    return path
                file = stack.enter_context(tempfile.TemporaryFile())
                file.write(self.pipes[path])
                file.seek(0)
                descriptors.append(file.fileno())
                return f"/dev/fd/{file.fileno()}"

            arguments = [
                Word(word.flag, ",".join(key + readable(path) for key, path in _files(word))).text
                if word.flag in _FILE_FLAGS
                else word.text
                for word in words
            ]
            yield arguments, descriptors


def _resolved(path: str) -> Path:
    return Path(path).expanduser().resolve()
