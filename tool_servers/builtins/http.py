"""HTTP requests to the open web, and to internal hosts only where the operator has named them."""

import base64
import contextlib
import ipaddress
import socket
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Annotated, Any

import aiohttp
from pydantic import AfterValidator
from yarl import URL

from tool_servers.binary import Binary
from tool_servers.kit import Tool, ToolCrashed, ToolError, tool
from tool_servers.no_resend import send_only_once

MAX_BODY_BYTES = 2 * 1024 * 1024
MAX_REDIRECTS = 5
_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
# These would make the request something other than what the rules and the approver saw.
_FORBIDDEN_HEADERS = {
    "host",
    "content-length",
    "transfer-encoding",
    "x-http-method-override",
    "x-http-method",
    "x-method-override",
}
_NAT64 = ipaddress.ip_network("64:ff9b::/96")


def tools(allowed_hosts: Sequence[str] | None = None) -> list[Tool]:
    hosts = None if allowed_hosts is None else [host.lower() for host in allowed_hosts]

    @tool(read_only=_only_reads, requires_confirmation=lambda given: not _only_reads(given), refine=_tidy)
    async def http_request(
        url: Annotated[str, AfterValidator(_canonical_url)],
        method: str = "GET",
        headers: dict[str, str] | None = None,
        body: str | dict[str, Any] | list[Any] | None = None,
    ) -> str | Binary:
        """Make an HTTP request and return the answer's body.

        Args:
            url: An http:// or https:// address.
            method: GET, POST, PUT, PATCH, DELETE, HEAD or OPTIONS.
            headers: Request headers.
            body: Text, or a value to send as JSON.
        """
        target = URL(url)
        for _ in range(MAX_REDIRECTS + 1):
            answer = await _request(method, target, headers or {}, body, _is_named(target, hosts))
            if not isinstance(answer, URL):
                return answer
            if answer.origin() != target.origin():
                headers = None  # they may hold a credential
            target = answer
        raise ToolError(f"More than {MAX_REDIRECTS} redirects.")

    return [http_request]


def _only_reads(arguments: dict[str, Any]) -> bool:
    """A body would carry data out, and some servers act on one whatever the method."""
    return arguments.get("method", "GET") in ("GET", "HEAD") and arguments.get("body") in (None, "")


def _tidy(arguments: dict[str, Any]) -> dict[str, Any]:
    if (method := arguments.get("method", "GET").upper()) not in _METHODS:
        raise ToolError(f"`method` must be one of {', '.join(_METHODS)}.")
    for name, value in (arguments.get("headers") or {}).items():
        if (
            name.lower() in _FORBIDDEN_HEADERS
            or not name.replace("-", "_").isidentifier()
            or not value.isprintable()
        ):
            raise ToolError(f"The header {name!r} can't be sent.")
    url = _checked(arguments["url"])
    if url.raw_user is not None or url.raw_password is not None:  # `http://a@host` would slip past a rule
        basic = base64.b64encode(f"{url.user or ''}:{url.password or ''}".encode()).decode()
        headers = (arguments.get("headers") or {}) | {"Authorization": f"Basic {basic}"}
        arguments = arguments | {"url": str(url.with_user(None)), "headers": headers}
    return arguments | {"method": method}


def _canonical_url(address: str) -> str:
    """The one spelling of an address, which rules judge and which is then fetched."""
    url = URL(str(_checked(address)))  # read twice, since `%2e%2e` is `..` only after the first time
    host = (url.raw_host or "").rstrip(".")
    with contextlib.suppress(OSError):
        host = socket.inet_ntoa(socket.inet_aton(host))  # `127.1` and `2130706433` are 127.0.0.1
    origin = URL.build(scheme=url.scheme, host=host, port=url.port)
    return f"{origin}{url.raw_path_qs}"


def _checked(address: str, base: URL | None = None) -> URL:
    try:
        url = base.join(URL(address.strip())) if base else URL(address.strip())
        if url.scheme in ("http", "https") and url.host and url.port:
            return url
    except ValueError:
        pass
    raise ToolError("Only http:// and https:// addresses can be fetched.")


def _is_named(url: URL, hosts: list[str] | None) -> bool:
    """Whether the host may be an internal one. Raises if it may not be reached at all."""
    names = (url.host or "", url.host_subcomponent or "", f"{url.host_subcomponent}:{url.port}")
    if hosts is None:
        return False
    if any(name in hosts for name in names):
        return True
    if not any(fnmatchcase(name, pattern) for name in names for pattern in hosts if "*" in pattern):
        raise ToolError(f"{url.host} is not among the allowed hosts.")
    return False


def is_public(address: str) -> bool:
    ip = ipaddress.ip_address(address)
    if isinstance(ip, ipaddress.IPv6Address):
        if ip.is_site_local:
            return False
        ip = ip.ipv4_mapped or ip.sixtofour or (ipaddress.ip_address(ip.packed[12:]) if ip in _NAT64 else ip)
    return ip.is_global and not (ip.is_multicast or ip.is_reserved)


def _public_socket(candidate: aiohttp.AddrInfoType) -> socket.socket:
    """Judges the very address that is about to be connected to, so no DNS answer can slip by."""
    family, kind, protocol, _, address = candidate
    if not is_public(str(address[0])):
        raise PermissionError(0, "it is a loopback, private or link-local address, and not in allowed_hosts")
    return socket.socket(family, kind, protocol)


async def _request(
    method: str, url: URL, headers: dict[str, str], body: Any, internal: bool
) -> str | Binary | URL:
    """The answer's body, or where it redirects to. Only a GET is followed, so nothing is done twice."""
    connector = aiohttp.TCPConnector(socket_factory=None if internal else _public_socket, force_close=True)
    payload: dict[str, Any] = {"data": body} if isinstance(body, str) else {"json": body}
    try:
        async with (
            aiohttp.ClientSession(connector=connector, middlewares=[send_only_once]) as session,
            session.request(method, url, headers=headers, allow_redirects=False, **payload) as response,
        ):
            location = response.headers.get("Location") if 300 <= response.status < 400 else None
            if location and method == "GET":
                return _checked(location, url)
            text = f"Redirected to {location}" if location else await _body(response)
    except aiohttp.ClientConnectorError as error:
        raise ToolError(f"{url.host} can't be reached: {error.strerror}.") from None
    except (aiohttp.ClientError, ValueError) as error:
        raise ToolCrashed(f"The request failed, and may have arrived ({type(error).__name__}).") from None
    if not response.ok:
        said = f": {text}" if isinstance(text, str) else "."
        raise (ToolError if response.status < 500 else ToolCrashed)(f"HTTP {response.status}{said}")
    return text or f"HTTP {response.status}, with no body."


async def _body(response: aiohttp.ClientResponse) -> str | Binary:
    data = bytearray()
    while len(data) <= MAX_BODY_BYTES and (piece := await response.content.readany()):
        data += piece
    try:
        text = data[:MAX_BODY_BYTES].decode(response.charset or "utf-8", errors="replace")
    except LookupError:
        text = data[:MAX_BODY_BYTES].decode(errors="replace")
    if "\0" in text or response.content_type.startswith(("image/", "audio/", "video/", "application/pdf")):
        if len(data) > MAX_BODY_BYTES:
            return f"[truncated: more than {MAX_BODY_BYTES} bytes of {response.content_type}]"
        return Binary(bytes(data), response.content_type)
    return text + ("\n[truncated]" if len(data) > MAX_BODY_BYTES else "")
