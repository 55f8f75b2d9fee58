"""A client that is safe to share between callers, reads within limits, and never resends by itself."""

import contextlib
import ipaddress
import os
import ssl
from pathlib import Path
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

import aiohttp
from yarl import URL

from gateway.core.errors import SetupError
from tool_servers.no_resend import send_only_once

CONNECT_TIMEOUT = 10.0
MAX_HEADER_BYTES = 256 * 1024  # a tool's state travels in a header
# How many seconds an idle connection is kept. It is below the 5 s after which uvicorn and Node close theirs,
# or else a call could be sent on a connection that is being closed.
KEEPALIVE = 4.0

NOT_CONNECTED = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError)


class TooLarge(Exception):
    """A response's body is larger than its reader allows."""

    def __init__(self, limit: int) -> None:
        super().__init__(f"the reply is larger than {limit >> 20} MiB")


class NotHttp(aiohttp.ClientError):
    pass


def open_session(url: str, *, ca_file: Path | None = None) -> aiohttp.ClientSession:
    """Open a session for one server. It keeps no cookies, and never resends a request.

    The proxy is looked up once, here, because aiohttp's `trust_env` would use a thread for every request.
    """
    connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=KEEPALIVE, ssl=trust(ca_file))
    return aiohttp.ClientSession(
        connector=connector,
        cookie_jar=aiohttp.DummyCookieJar(),
        max_field_size=MAX_HEADER_BYTES,
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=CONNECT_TIMEOUT),
        proxy=proxy_for(URL(url)),
        middlewares=[send_only_once],
    )


async def read_body(content: aiohttp.StreamReader, limit: int) -> bytes:
    """Read the whole body, decompressed. Raises TooLarge as soon as it passes `limit` bytes."""
    pieces, size = [], 0
    while (size := size + len(piece := await content.readany())) <= limit:
        pieces.append(piece)
        if content.at_eof():
            return b"".join(pieces)
    raise TooLarge(limit)


def explain(error: BaseException) -> str:
    """Says in a few words why a request failed.

    aiohttp's own message is not used, because it may hold the URL, and with it a credential.
    """
    match error:
        case aiohttp.ClientConnectorCertificateError():
            return f"its certificate is not trusted: {getattr(error.certificate_error, 'verify_message', '')}"
        case aiohttp.ClientSSLError():
            return "the TLS handshake failed"
        case aiohttp.ClientConnectorDNSError():
            return f"the name {error.host} can't be resolved"
        case aiohttp.ClientConnectorError():
            cause = os.strerror(error.errno) if error.errno else "no connection"
            return f"{cause.lower()} at {error.host}:{error.port}"
        case aiohttp.ClientHttpProxyError():
            return f"the proxy answered {error.status}"
        case aiohttp.ConnectionTimeoutError():
            return f"no connection within {CONNECT_TIMEOUT:g} s"
        case aiohttp.ClientResponseError() | NotHttp():
            return "its answer is not valid HTTP"
        case TooLarge():
            return str(error)
    return "the connection was lost"


def proxy_for(url: URL) -> str | None:
    """The proxy that the environment names for a URL, or None if the URL is to be reached directly."""
    proxies = getproxies_environment()
    if url.scheme not in proxies or proxy_bypass_environment(f"{url.host}:{url.port}", proxies):
        return None
    if _is_in_a_range(url.host or "", proxies.get("no", "")):
        return None
    proxy: str = proxies[url.scheme]
    return proxy if "://" in proxy else f"http://{proxy}"


def _is_in_a_range(host: str, no_proxy: str) -> bool:
    """Whether the host is an IP address within one of the ranges in `no_proxy`, such as `10.0.0.0/8`.

    curl and Go accept such ranges, but the standard library matches only names.
    """
    for entry in no_proxy.split(","):
        with contextlib.suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip(), strict=False):
                return True
    return False


def trust(ca_file: Path | None) -> ssl.SSLContext | bool:
    """The value for aiohttp's `ssl`, which trusts the system's certificates and any in `ca_file`."""
    if ca_file is None:
        return True
    context = ssl.create_default_context()
    try:
        context.load_verify_locations(ca_file)
    except OSError as error:
        raise SetupError(f"{ca_file} can't be read as PEM certificates: {error.strerror}") from None
    return context
