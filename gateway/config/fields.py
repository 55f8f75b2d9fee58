"""Kinds of value that several sections share."""

import ipaddress
import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, NamedTuple
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, ValidationInfo


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def parse_address(value: object) -> Address:
    if isinstance(value, Address):
        return value
    host, _, port = str(value).strip().rpartition(":")
    if not (port.isascii() and port.isdigit() and int(port) < 65536) or "/" in host:
        raise ValueError("must be HOST:PORT, such as 127.0.0.1:8080")
    return Address(host.strip("[]") or "127.0.0.1", int(port))


def parse_moment(text: str) -> float:
    """Unix seconds, from those or from an ISO date or time, which is in UTC unless it has an offset."""
    if re.fullmatch(r"[0-9]{1,11}(\.[0-9]+)?", text) and not re.fullmatch("20[0-9]{6}", text):
        return float(text)
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise ValueError("must be a time in Unix seconds, or a date such as 2026-01-31") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def check_url(value: str) -> str:
    try:
        parts = urlsplit(value := value.strip())
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise ValueError("must be a URL that starts with http:// or https://")
    return value


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower().rstrip(".").rpartition(".")[2] == "localhost"


def is_private(url: str) -> bool:
    """Whether nobody on the way can read or change what travels to it."""
    parts = urlsplit(url)
    return parts.scheme == "https" or is_loopback(parts.hostname or "")


def resolve_path(value: Path, info: ValidationInfo) -> Path:
    """Relative paths start at the file's folder."""
    folder: Path = info.context["folder"] if info.context else Path.cwd()
    if "\0" in str(value):
        raise ValueError("can't hold a NUL character")
    try:
        return folder / value.expanduser()
    except RuntimeError:
        raise ValueError("begins with `~` and the name of no user; your own folder is `~/`") from None


def _check_header_name(value: str) -> str:
    if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", value, re.ASCII):
        raise ValueError("is not a valid header name")
    return value


def _check_header_value(value: str) -> str:
    if not (value := value.strip()).isprintable():  # a secret read from a file often ends in a line break
        raise ValueError("can't hold a line break or another control character")
    return value


def _check_key(value: str) -> str:
    if not re.fullmatch(r"[!-~]+", value := value.strip()):
        raise ValueError("must be printable ASCII with no spaces, and not empty")
    return value


def _as_a_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Key = Annotated[str, AfterValidator(_check_key)]
Keys = Annotated[  # the newest first
    tuple[Key, ...], Field(min_length=1), BeforeValidator(_as_a_list, json_schema_input_type=str | list[str])
]
Listen = Annotated[Address, PlainValidator(parse_address, json_schema_input_type=str | int)]
Url = Annotated[str, AfterValidator(check_url)]
LocalPath = Annotated[Path, AfterValidator(resolve_path)]
HeaderName = Annotated[str, AfterValidator(_check_header_name)]
HeaderValue = Annotated[str, AfterValidator(_check_header_value)]
Headers = dict[HeaderName, HeaderValue]
