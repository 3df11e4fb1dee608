"""Chooses the proxy for a server by Go's rules. Python's differ in nearly every form of NO_PROXY."""

import ipaddress
from collections.abc import Mapping
from urllib.parse import urlsplit

_PORTS = {"http": "80", "https": "443"}


def environment_proxy(server: str, environment: Mapping[str, str]) -> str | None:
    def variable(name: str) -> str:
        return environment.get(name.upper()) or environment.get(name) or ""

    url = urlsplit(server)
    host, port = _host_and_port(url.netloc)
    address = _address(host)
    proxy = variable(f"{url.scheme}_proxy")
    if not proxy or host == "localhost" or (address and address.is_loopback):
        return None
    rules = filter(None, map(str.strip, variable("no_proxy").lower().split(",")))
    if any(_exempts(rule, host.lower(), port or _PORTS[url.scheme]) for rule in rules):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _exempts(rule: str, host: str, port: str) -> bool:
    if rule == "*":
        return True
    address = _address(host)
    if "/" in rule:
        try:
            return address is not None and address in ipaddress.ip_network(rule, strict=False)
        except ValueError:
            return False
    name, only_port = _host_and_port(rule)
    if not name or only_port not in ("", port):
        return False
    if address:
        return address == _address(name)
    if name.startswith((".", "*.")):
        return host.endswith(name.removeprefix("*"))
    return f".{host}".endswith(f".{name}")


def _host_and_port(text: str) -> tuple[str, str]:
    if text.startswith("["):
        host, _, rest = text[1:].partition("]")
        return host, rest.removeprefix(":")
    host, _, port = text.partition(":")
    return (text, "") if ":" in port else (host, port)


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
