"""Chooses the proxy for a model's address, from the environment. Loopback never has one."""

import re
from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.parse import SplitResult, urlsplit


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        address = ip_address(host)
        address = getattr(address, "ipv4_mapped", None) or address
        return address.is_loopback or address.is_unspecified
    return f".{host}".rstrip(".").endswith(".localhost")


def proxy_for(url: SplitResult) -> str | None:
    """The proxy's URL, which may hold a password."""
    if is_loopback(url.hostname or ""):
        return None
    from urllib.request import getproxies  # slow to load

    proxies = getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or any(_covers(each.strip(), url) for each in proxies.get("no", "").split(",")):
        return None
    return re.sub(r"(?i)^socks://", "socks5://", proxy if "://" in proxy else f"http://{proxy}")


def without_login(proxy: str) -> str:
    scheme, _, rest = proxy.partition("://")
    return f"{scheme}://{rest.rpartition('@')[2].rstrip('/')}"


def _covers(entry: str, url: SplitResult) -> bool:
    """Whether an entry of NO_PROXY, such as a domain, `host:port` or a network, covers a URL."""
    host = url.hostname or ""
    with suppress(ValueError):
        return ip_address(host) in ip_network(entry.strip("[]"), strict=False)
    with suppress(ValueError):
        named = urlsplit(entry if "://" in entry else f"//{entry}")
        domain = (named.hostname or "").lstrip("*.")
        port = url.port or (443 if url.scheme == "https" else 80)
        if domain and named.port in (None, port) and named.scheme in ("", "all", url.scheme):
            return f".{host}".endswith(f".{domain}")
    return entry == "*"
