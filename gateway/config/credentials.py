"""Which of the configured values are credentials.

Some always are, such as a key or a URL's password. Headers, query parameters, variables and a child's
arguments hold settings too, so there the name and the look of the value decide.
"""

import base64
import contextlib
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from urllib.parse import parse_qsl, unquote, urlsplit
from urllib.request import getproxies_environment

from gateway.config.servers import McpServer
from gateway.config.settings import Settings
from gateway.core.jsontext import loads, to_text
from gateway.core.redaction import Credential

_SHORTEST = 6  # blanking a shorter value would blank prose
_SECRET_NAME = re.compile(
    r"auth(?!or(?!iz))|token|secret|pass(?!ive)|pwd|key(?!word|board|space)|credential|cookie|session|bearer"
    r"|(?:^|[\W_])(?:sig|signature|code|pat|pin|jwt)$",
    re.IGNORECASE,
)
_SETTING_NAME = re.compile(
    r"(?:^|[\W_])(?:accept|agent|dir|encoding|env|file|format|host|lang|language|level|limit|method|mode|model"
    r"|name|origin|path|port|referer|region|root|scopes?|timeout|title|ttl|type|tz|url|version)$",
    re.IGNORECASE,
)
_IDENTIFIER_NAME = re.compile(r"(?:^|[\W_])(?:id|org|organization|project|tenant|account|sha|commit)$", re.I)
_PLACEHOLDER = re.compile(
    r"(?:dis|en)abled|required|optional|default|password|postgres|changeme|ollama|lm-studio|not-needed", re.I
)
_PATH = re.compile(r"(?:~|\.\.?)?(?:/[\w.@ -]+)+/?")
_URL = re.compile(r"[a-z][a-z0-9+.:-]{0,30}://[^\s\"']+", re.IGNORECASE)
_SCHEME = re.compile(r"(basic|bearer|token|api-?key|bot) +(\S+)", re.IGNORECASE)
_ASSIGNMENT = re.compile(r"-{0,2}([A-Za-z_][\w.-]*)(?:=(?!=|$)|: ?(?!//))(.+)", re.DOTALL)


def credentials_in(settings: Settings) -> set[Credential]:
    keys = [settings.admin_key, settings.approvals.secret]
    keys += [key.key for key in settings.keys] + [approver.key for approver in settings.approvers]
    urls = [settings.store, settings.approvals.webhook, *getproxies_environment().values()]
    found: list[Credential] = []
    for upstream in settings.upstreams.values():
        keys.append(upstream.api_key)
        urls.append(upstream.base_url)
        found += in_request_fields(upstream.headers | upstream.query)
    for server in settings.servers.values():
        urls += [getattr(server, name, None) for name in ("url", "spec", "geocoding_url", "forecast_url")]
        found += in_request_fields(getattr(server, "headers", {}))
        if isinstance(server, McpServer):
            found += (known for name, value in server.env.items() for known in _in_value(name, value))
            found += _in_arguments(server.args)
    found += (known for key in keys if key for known in _secret(key))
    found += (known for url in urls if url for known in _in_url(url))
    return set(found)


def in_request_fields(fields: Mapping[str, str]) -> Iterator[Credential]:
    """Headers or query parameters. Most that people configure are credentials, whatever they are called."""
    for name, value in fields.items():
        yield from _in_value(name, value, in_request=True)


def _in_value(name: str, value: str, *, in_request: bool = False) -> Iterator[Credential]:
    if urls := _URL.findall(value):
        yield from (known for url in urls for known in _in_url(url))
    elif scheme := _SCHEME.fullmatch(value):
        yield from _secret(scheme[2])
        with contextlib.suppress(ValueError):
            yield from _secret(base64.b64decode(scheme[2], validate=True).decode().partition(":")[2])
    elif pairs := _pairs_within(name, value):
        for inner_name, inner_value in pairs:
            yield from _in_value(inner_name, inner_value, in_request=in_request)
    elif (_PATH.fullmatch(value) and not _is_base64(value)) or _SETTING_NAME.search(name):
        return
    elif _SECRET_NAME.search(name) or (_looks_random(value) and not _IDENTIFIER_NAME.search(name)):
        yield from _secret(value)
    elif len(value) >= _SHORTEST and (in_request or (name and not value.isalpha())):
        yield Credential(value, looks_secret=False)


def _pairs_within(name: str, value: str) -> list[tuple[str, str]]:
    """The fields of a JSON object, a Cookie header or a connection string."""
    if value.lstrip().startswith("{"):
        with contextlib.suppress(ValueError):
            return [
                (key, item if isinstance(item, str) else to_text(item)) for key, item in loads(value).items()
            ]
    if name.lower() == "cookie" or re.search(r"(?:^|[; ])(?:password|pwd|\w*key)=\S", value, re.IGNORECASE):
        return re.findall(r"([^\s;=]+)=\"?([^\s;\"]+)", value)
    return []


def _in_arguments(arguments: Sequence[str]) -> Iterator[Credential]:
    """A value is named by the flag before it, or by itself: `--token=x`, `TOKEN=x`, `X-Token: x`."""
    for before, argument in itertools.pairwise(["", *arguments]):
        flag = before.lstrip("-") if before.startswith("-") and "=" not in before else ""
        is_secret = _SECRET_NAME.search(flag) and not argument.startswith("-")
        if not is_secret and (assignment := _ASSIGNMENT.fullmatch(argument)):
            flag, argument = assignment.groups()
        if not argument.startswith("-"):
            yield from (
                known
                for known in _in_value(flag, argument)
                if known.looks_secret or _SECRET_NAME.search(flag)
            )


def _in_url(url: str) -> Iterator[Credential]:
    try:
        parts = urlsplit(url.removeprefix("jdbc:"))
    except ValueError:
        return
    if parts.username is not None:
        user, password = unquote(parts.username), unquote(parts.password or "")
        yield from _secret(password)
        yield from _secret(base64.b64encode(f"{user}:{password}".encode()).decode())  # as Basic sends them
        if _looks_random(user):
            yield from _secret(user)
    yield from in_request_fields(dict(parse_qsl(parts.query.replace("+", "%2B"))))
    for segment in parts.path.split("/"):  # a webhook's or a hosted server's address may be its own secret
        if len(segment) >= 20 and _looks_random(segment):
            yield Credential(segment, looks_secret=False)


def _secret(value: str) -> Iterator[Credential]:
    """A short word or a number may well be in a result by chance, so it is blanked only in errors."""
    if len(value) >= _SHORTEST and not _PLACEHOLDER.fullmatch(value):
        is_common = len(value) < 8 and (value.isalpha() or value.isdigit())
        yield Credential(value, looks_secret=not is_common)


def _looks_random(value: str) -> bool:
    """Whether it is one token with a long run in it that no word, date or version has."""
    if not re.fullmatch(r"[\w+=.~-]{12,}", value, re.ASCII) and not _is_base64(value):
        return False
    runs = re.findall(r"[A-Za-z0-9]{10,}", value)
    return any(re.search(r"\d.*\d", run) or len(re.findall("[a-z][A-Z]", run)) > 4 for run in runs)


def _is_base64(value: str) -> bool:
    is_mixed = all(re.search(kind, value) for kind in ("[a-z]", "[A-Z]", "[0-9]"))
    return is_mixed and len(value) % 4 == 0 and bool(re.fullmatch(r"[A-Za-z0-9+/]{22,}={0,2}", value))
