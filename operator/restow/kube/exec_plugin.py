"""Runs a credential plugin as kubectl does, if the user's kuberc allows it."""

import asyncio
import base64
import contextlib
import os
import shutil
from pathlib import Path

import yaml

from restow.kube.errors import NoCluster
from restow.kube.kubeconfig import Entry, Unusable, pem_of
from restow.model.facts import Fact
from restow.model.values import Json, decode, dig, encode

_GROUP = "client.authentication.k8s.io"
_SHARED = ("server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url", "disable-compression")


async def run_plugin(entry: Entry, *, may_prompt: bool) -> Json:
    """Returns the `status` of its ExecCredential: a token, a certificate with its key, or both."""
    plugin = entry.user["exec"]
    command, api_version = plugin.get("command"), plugin.get("apiVersion")
    if not command or api_version not in (f"{_GROUP}/v1", f"{_GROUP}/v1beta1"):
        raise Unusable(Fact("kube.plugin-incomplete", group=_GROUP))
    await asyncio.to_thread(_require_allowed, command)
    interactive = plugin.get("interactiveMode") != "Never" and may_prompt and os.isatty(0)
    if plugin.get("interactiveMode") == "Always" and not interactive:
        raise NoCluster(Fact("kube.plugin-needs-terminal", command=command))
    spec: Json = {"interactive": interactive}
    if plugin.get("provideClusterInfo"):
        spec["cluster"] = await asyncio.to_thread(_cluster_info, entry.cluster)
    request = encode({"apiVersion": api_version, "kind": "ExecCredential", "spec": spec})
    output = await _output(plugin, request.decode(), interactive)
    try:
        reply = decode(output)
    except ValueError:
        reply = None
    status = dig(reply, "status")
    if not isinstance(status, dict) or reply.get("apiVersion") != api_version:
        raise NoCluster(Fact("kube.plugin-silent", command=command, version=api_version))
    token, certificate, key = map(status.get, ("token", "clientCertificateData", "clientKeyData"))
    if not (token or certificate) or bool(certificate) != bool(key):
        raise NoCluster(Fact("kube.plugin-gave-nothing", command=command))
    return status


def _require_allowed(command: str) -> None:
    name = os.environ.get("KUBERC") or "~/.kube/kuberc"
    file = Path(name).expanduser()
    if name == "off" or os.environ.get("KUBECTL_KUBERC", "").lower() == "false" or not file.exists():
        return
    try:
        documents = list(yaml.load_all(file.read_bytes(), yaml.CSafeLoader))
    except (OSError, ValueError, yaml.YAMLError):
        raise NoCluster(Fact("kube.kuberc-unreadable", file=name, command=command)) from None
    preferences: Json = next((item for item in documents if dig(item, "kind") == "Preference"), {})
    if not allows(preferences, command):
        policy = preferences.get("credentialPluginPolicy")
        raise NoCluster(Fact("kube.plugin-denied", file=name, command=command, policy=policy))


def allows(preferences: Json, command: str) -> bool:
    """Says whether a kuberc lets the plugin run. A policy that is not understood allows nothing."""
    policy, entries = preferences.get("credentialPluginPolicy"), preferences.get("credentialPluginAllowlist")
    if policy != "Allowlist" or not isinstance(entries, list):
        return policy in (None, "", "AllowAll") and not entries
    # kubectl 1.35 calls the key `name`, and later ones `command`.
    names = (dig(entry, "command") or dig(entry, "name") for entry in entries)
    return any(_found(name) == _found(command) for name in names if isinstance(name, str))


def _found(command: str) -> str:
    return os.path.normpath(shutil.which(command) or command)


async def _output(plugin: Json, request: str, interactive: bool) -> bytes:
    command = plugin["command"]
    variables = {item["name"]: item.get("value") or "" for item in plugin.get("env") or ()}
    try:
        process = await asyncio.create_subprocess_exec(
            shutil.which(command) or command,  # by our PATH, though `env` may give the plugin another
            *(plugin.get("args") or ()),
            env=os.environ | variables | {"KUBERNETES_EXEC_INFO": request},
            stdin=None if interactive else asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
        )
    except OSError as error:
        hint = "".join(filter(str.isprintable, " ".join((plugin.get("installHint") or "").split())))
        raise NoCluster(
            Fact("kube.plugin-missing", command=command, cause=error.strerror, hint=hint)
        ) from None
    try:
        output, _ = await process.communicate()
    except asyncio.CancelledError:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        raise
    if process.returncode:
        raise NoCluster(Fact("kube.plugin-failed", command=command, status=process.returncode))
    return output


def _cluster_info(cluster: Json) -> Json:
    info: Json = {key: cluster[key] for key in _SHARED if key in cluster}
    if authority := pem_of(cluster, "certificate-authority"):
        info["certificate-authority-data"] = base64.b64encode(authority).decode()
    extensions = {item.get("name"): item.get("extension") for item in cluster.get("extensions", ())}
    return info | {"config": extensions.get(f"{_GROUP}/exec")}
