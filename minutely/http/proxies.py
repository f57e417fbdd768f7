"""Which proxy an outgoing request goes through.

Only the environment is read. urllib's getproxies() also asks macOS for the system's settings,
which is unsafe in a process that was forked, as a gunicorn worker is.
"""

import os
import re
from functools import lru_cache
from ipaddress import ip_address, ip_network
from urllib.parse import SplitResult, urlsplit

LOOPBACK = re.compile(r"(.*\.)?localhost\.?|127(\.\d+){3}|::1|0\.0\.0\.0")
# An IPv6 address needs brackets to have a port, as in [fd00::1]:8000.
HOST_AND_PORT = re.compile(r"(?P<host>\[.*\]|[^:]*):(?P<port>[0-9]+)")


@lru_cache(256)
def proxy_for(scheme: str, host: str, port: int) -> SplitResult | None:
    """Return the URL of the proxy, or None if the server is to be called directly."""
    address = _variable(f"{scheme}_proxy") or _variable("all_proxy")
    if not address or LOOPBACK.fullmatch(host) or is_exempt(host, port, _variable("no_proxy")):
        return None
    if "://" not in address:
        address = f"http://{address}"
    proxy = urlsplit(address)
    if proxy.scheme != "http":
        raise OSError("the proxy variable must hold an http:// address")
    return proxy


def is_exempt(host: str, port: int, no_proxy: str) -> bool:
    """Tell whether an entry of `no_proxy` covers this server."""
    entries = no_proxy.lower().replace(",", " ").split()
    return any(_covers(entry, host, port) for entry in entries)


def _covers(entry: str, host: str, port: int) -> bool:
    """An entry is `*`, a domain, an address or a network. All but `*` may have a port."""
    if entry == "*":
        return True
    with_port = HOST_AND_PORT.fullmatch(entry)
    if with_port:
        if int(with_port["port"]) != port:
            return False
        entry = with_port["host"]
    try:
        address = ip_address(host)
    except ValueError:
        return _is_in_domain(host, entry)
    try:
        return address in ip_network(entry.strip("[]"), strict=False)
    except ValueError:
        return False


def _is_in_domain(host: str, domain: str) -> bool:
    host = host.rstrip(".")
    domain = domain.removeprefix("*.").strip(".")
    return host == domain or host.endswith(f".{domain}")


def _variable(name: str) -> str:
    """The lower-case variable wins over the upper-case one, even if it is empty."""
    return os.environ.get(name, os.environ.get(name.upper(), ""))
