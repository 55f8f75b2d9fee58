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

from gateway.config.servers import McpServer, RemoteServer, Server
from gateway.config.settings import Settings
from gateway.core.jsontext import object_in, to_text
from gateway.core.redaction import Credential, Reach

_SHORTEST = 6  # blanking a shorter value would blank prose
# These match a name whose words are in lower case and parted by spaces.
_PASSWORD_NAME = re.compile(r"(?:password|passwd|passphrase|\bpwd|\bpass)\b")
_SECRET_NAME = re.compile(
    r"(?:secret|token|apikey|\bkey|\bcredentials?)\b"
    r"|\b(?:auth|authorization|bearer|cookie|session|sid|sig|signature|dsn|pat|pin|jwt)$|^code$"
)
_LIST_OF_SECRETS = re.compile(
    r"(?<!use )\b(?:secrets|passwords)$|\b(?:api|access|auth|bearer|secret) (?:keys|tokens)$|^tokens$"
)
_SETTING_NAME = re.compile(
    r"\b(?:accept|agent|dir|domain|encoding|env|file|format|host|lang|language|level|limit|method|mode|model|name"
    r"|origin|path|port|referer|region|root|scopes?|timeout|title|ttl|type|tz|uri|url|username|version)$"
    r"|\b(?:foreign|issue|partition|primary|project|public|sort|space) key$|^no "
)
_IDENTIFIER_NAME = re.compile(r"\b(?:id|org|organization|project|tenant|account|bucket|sha|commit)$")
_PLACEHOLDER = re.compile(
    r"(?:dis|en)abled|required|optional|default|password|postgres|changeme|ollama|lm-studio|not-needed", re.I
)
_PLAIN_WORD = re.compile(r"[A-Z]?[a-z]{1,14}|[A-Z]{1,14}|[^\W\d_]{1,7}|\d{1,7}")
_PATH = re.compile(
    r"(?:~|\.\.?)?(?:/[\w.@ -]+)+/?|[a-z_.-]+(?:/[a-z_.-]+)+|[\w./-]+\.(?:json|pem|key|crt|ya?ml|txt)"
)
_URL = re.compile(r"[a-z][a-z0-9+.:-]{0,30}://[^\s\"';]+", re.IGNORECASE)
_LOGIN = re.compile(r"[\w.-]+:([^\s/]+)@[\w(\[].*")  # a database's address with no scheme
_UNESCAPED_PASSWORD = re.compile(r"://[^:/@]*:(?!\d+[/?#])([^@]*[/?#][^@]*)@")  # unlike a port and a path
_ITEM_OF_A_LIST = re.compile(r"[^\s,;\"'\[\]]+")
_CONNECTION_PASSWORD = re.compile(
    r"(?:^|[; ])(?:password|pwd) *= *(?:\{([^}]*)}|\"([^\"]*)\"|'([^']*)'|([^;]*))", re.I
)
_SCHEME = re.compile(r"(basic|bearer|token|api-?key|bot) +(\S+)", re.IGNORECASE)
_ASSIGNMENT = re.compile(r"-{0,2}([A-Za-z_][\w.-]*)(?:=(?!=|$)|: ?(?!//))(.+)", re.DOTALL)
_HOLDS_PAIRS = re.compile(r"(?:^|[;, ])[\w-]*(?:password|pwd|key|token|authorization)=\S", re.IGNORECASE)


def credentials_in(settings: Settings) -> set[Credential]:
    """Every credential in the settings and in the environment's proxy URLs, for the `Redactor` to blank."""
    keys = [settings.admin_key, settings.approvals.secret]
    keys += [*settings.secret_key, *(approver.key for approver in settings.approvers)]
    keys += (secret for key in settings.keys for secret in key.key)
    keys += (key.jwt.secret for key in settings.keys if key.jwt)
    urls = [settings.store, settings.approvals.webhook, *getproxies_environment().values()]
    found: list[Credential] = []
    for upstream in settings.upstreams.values():
        keys.append(upstream.api_key)
        urls.append(upstream.base_url)
        found += in_request_fields(upstream.headers | upstream.query)
    for name, server in settings.servers.items():
        found += (known._replace(server=name) for known in _of_server(server))
    found += (known for key in keys if key for known in _secret(key))
    found += (known for url in urls if url for known in _in_url(url))
    return set(found)


def _of_server(server: Server) -> Iterator[Credential]:
    for setting in ("url", "spec", "geocoding_url", "forecast_url"):
        yield from _in_url(getattr(server, setting, None) or "")
    yield from in_request_fields(getattr(server, "headers", {}) | getattr(server, "query", {}))
    if isinstance(server, McpServer):
        for name, value in server.env.items():
            yield from _in_value(name, value)
        yield from _in_arguments(server.args)
    if isinstance(server, RemoteServer) and server.oauth:
        yield from _secret(server.oauth.client_secret or server.oauth.private_key or "")


def in_request_fields(fields: Mapping[str, str]) -> Iterator[Credential]:
    """Yields the credentials among headers or query parameters.

    Most of those that people configure are credentials, whatever they are called. So a value that is in doubt
    is still blanked in errors.
    """
    for name, value in fields.items():
        yield from _in_value(name, value, in_request=True)


def _in_value(name: str, value: str, *, in_request: bool = False) -> Iterator[Credential]:
    """Yields the credentials in one named value.

    The value may be one itself, or hold some: in URLs, in fields of its own, or after a scheme such as
    `Bearer`.
    """
    words = " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name)).lower()
    urls, pairs = _URL.findall(value), _pairs_within(words, value)
    yield from (known for url in urls for known in _in_url(url, is_webhook="webhook" in words))
    yield from (known for found in _CONNECTION_PASSWORD.findall(value) for known in _secret("".join(found)))
    yield from (known for pair in pairs for known in _in_value(*pair, in_request=in_request))
    if urls or pairs:
        return
    if _SCHEME.fullmatch(value) or (words.endswith("authorization") and " " in value):
        yield from _secret(token := value.rpartition(" ")[2])
        with contextlib.suppress(ValueError):
            yield from _secret(base64.b64decode(token, validate=True).decode().partition(":")[2])
    elif login := _LOGIN.fullmatch(value):
        yield from _secret(login[1])
    elif words.endswith(("keys", "tokens", "secrets", "passwords")):
        of_each = "key" if _LIST_OF_SECRETS.search(words) else words
        for one in (value, *_ITEM_OF_A_LIST.findall(value)):
            yield from _as_a_whole(of_each, one, in_request=in_request)
    elif not _SETTING_NAME.search(words):
        yield from _as_a_whole(words, value, in_request=in_request)


def _as_a_whole(name: str, value: str, *, in_request: bool) -> Iterator[Credential]:
    """Yields the whole value as a credential, if its name or its look suggests that it is one."""
    if _PASSWORD_NAME.search(name):
        yield from _secret(value)
    elif _PATH.fullmatch(value) and not _is_base64(value):
        return
    elif _SECRET_NAME.search(name):
        yield from _secret(value)
    elif _looks_random(value) and not _IDENTIFIER_NAME.search(name):
        yield Credential(value, Reach.OWN_SERVER)
    elif len(value) >= _SHORTEST and (in_request or (name and not value.isalpha())):
        yield Credential(value, Reach.ERRORS)


def _pairs_within(name: str, value: str) -> list[tuple[str, str]]:
    """The fields of a JSON object, a Cookie header, a list of headers or a connection string."""
    if value.lstrip().startswith("{"):
        return [
            (key, item if isinstance(item, str) else to_text(item)) for key, item in object_in(value).items()
        ]
    if name == "cookie" or _HOLDS_PAIRS.search(value):
        return re.findall(r"([\w.-]+)=\"?((?:(?i:bearer|basic) )?[^\s;,\"]+)", value)
    return []


def _in_arguments(arguments: Sequence[str]) -> Iterator[Credential]:
    """Yields the credentials in a child process's arguments.

    A value's name is the flag before it, or is in the same argument: `--token=x`, `TOKEN=x`, `X-Token: x`.
    """
    for before, argument in itertools.pairwise(["", *arguments]):
        named = [(before.lstrip("-") if before.startswith("-") and "=" not in before else "", argument)]
        if assignment := _ASSIGNMENT.fullmatch(argument):
            named.append((assignment[1], assignment[2]))
        for name, value in named:
            if not value.startswith("-"):
                yield from (known for known in _in_value(name, value) if known.reach is not Reach.ERRORS)
        if " -" in argument:  # a whole command line, as `sh -c` takes
            yield from _in_arguments([word.strip("'\"") for word in argument.split()])


def _in_url(url: str, *, is_webhook: bool = False) -> Iterator[Credential]:
    if unescaped := _UNESCAPED_PASSWORD.search(url):
        yield from _secret(unescaped[1])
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
            yield Credential(segment, Reach.EVERYWHERE if is_webhook else Reach.ERRORS)


def _secret(value: str) -> Iterator[Credential]:
    """Yields a value that is known to be secret as a credential, unless it is very short or a placeholder.

    A plain word or a short number may well be in a result by chance, so it is blanked only in errors.
    """
    if len(value) >= _SHORTEST and not _PLACEHOLDER.fullmatch(value):
        yield Credential(value, Reach.ERRORS if _PLAIN_WORD.fullmatch(value) else Reach.EVERYWHERE)


def _looks_random(value: str) -> bool:
    """Whether it is one token with a long run in it that no word, date or version has."""
    if not re.fullmatch(r"[\w+=.~-]{12,}", value, re.ASCII) and not _is_base64(value):
        return False
    runs = re.findall(r"[A-Za-z0-9]{10,}", value)
    return any(re.search(r"\d.*\d", run) or len(re.findall("[a-z][A-Z]", run)) > 4 for run in runs)


def _is_base64(value: str) -> bool:
    is_mixed = all(re.search(kind, value) for kind in ("[a-z]", "[A-Z]", "[0-9]"))
    return is_mixed and len(value) % 4 == 0 and bool(re.fullmatch(r"[A-Za-z0-9+/]{22,}={0,2}", value))
