"""Chooses the proxy for a model's or an MCP server's address, and makes the HTTP client.

The environment names the proxies. Loopback never has one.
"""

import re
from contextlib import suppress
from functools import cache
from ipaddress import ip_address, ip_network
from typing import TYPE_CHECKING, Any
from urllib.parse import SplitResult, unquote, urlsplit

if TYPE_CHECKING:  # both are slow to load
    from ssl import SSLContext

    from httpx2 import AsyncClient


class NoClient(Exception):
    """The environment allows no HTTP client. The message says what to change."""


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


def http_client(*, secure: bool, proxy: str | None, **options: Any) -> "AsyncClient":
    """Make a client that uses this proxy or none. Blocks, and raises NoClient."""
    import ssl

    import httpx2

    try:
        # Trusted certificates are slow to load, so a client for plain HTTP has none.
        tls = _trusting_tls() if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        return httpx2.AsyncClient(verify=tls, proxy=proxy, trust_env=False, **options)
    except (ImportError, OSError, ValueError, httpx2.InvalidURL) as error:
        advice = "check the SSL_CERT_* environment variables"
        if proxy and not isinstance(error, OSError):  # the error's text may hold its password
            advice = f"the proxy {without_login(proxy)} in *_PROXY must be http, https or socks5"
        raise NoClient(f"HTTP cannot start ({type(error).__name__}): {advice}") from None


@cache
def _trusting_tls() -> "SSLContext":
    import httpx2

    return httpx2.create_ssl_context()


def password_of(proxy: str | None) -> str:
    return unquote((proxy or "").partition("://")[2].rpartition("@")[0].partition(":")[2])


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
