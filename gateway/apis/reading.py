"""Reading an upstream's JSON. Its shape is checked here, so that any other exception is known to be ours."""

import re
import secrets
import string
from collections.abc import Sequence
from typing import Any, Literal, TypeVar

from gateway.core.jsontext import Json, loads, loads_exactly, to_text
from gateway.core.messages.events import Delta

T = TypeVar("T")

_KINDS = {str: "text", int: "a whole number", list: "a list", dict: "an object"}
Said = Literal["text", "reasoning", "refusal"]

_MAX_CALLS = 10_000
_ARGUMENTS_AS_AN_OBJECT = re.compile(rb'"(?:arguments|input)"\s*:\s*\{')
# Providers keep adding codes, so these go by the words in them.
_REQUESTS_FAULT = re.compile(
    r"policy|moderation|safety|content_filter|context_length|^(?:invalid|unsupported|empty)_|(?:^|_)image(?:_|$)"
)
_SPENT_ACCOUNT = re.compile(
    r"credit balance is too low|insufficient[ _](?:quota|balance|credits)|billing_(?:error|hard_limit)"
    r"|reached your specified \w* ?API usage limits",
    re.IGNORECASE,
)
_RATE_LIMITS = ("rate_limit_exceeded", "rate_limit_error", 429)  # OpenAI's, Anthropic's, OpenRouter's


class BrokenReply(Exception):
    """The upstream's answer can't be trusted to be whole."""


class RequestRefused(BrokenReply):
    """An answer that began well says that the request was at fault, so asking again can't help."""

    def __init__(self, message: str, code: str) -> None:
        super().__init__(message)
        self.code = code


class RateLimited(BrokenReply):
    """An answer that began well says that the upstream is asked too often."""


class AccountSpent(BrokenReply):
    """The account has no money left. Asking again can't help, but another upstream can."""


def is_a_spent_account(said: str) -> bool:
    return _SPENT_ACCOUNT.search(said) is not None


def requests_fault_in(error: Any) -> str | None:
    """The code of an error object, if it blames the request: for its content, or for its form."""
    if not isinstance(error, dict):
        return None
    code = error.get("code") or error.get("type")
    if code in (400, 403, 413, 422):  # OpenRouter and vLLM give the status that they could no longer send
        return str(code)
    return code if isinstance(code, str) and _REQUESTS_FAULT.search(code) and "key" not in code else None


def parse(data: bytes) -> Any:
    """An answer or one of its events. Where a call's arguments may come as an object, no digit is lost."""
    try:
        return loads_exactly(data) if _ARGUMENTS_AS_AN_OBJECT.search(data) else loads(data)
    except ValueError as error:
        raise BrokenReply(f"its answer is not valid JSON ({error})") from None


def expect(value: Any, kind: type[T], what: str) -> T:
    if type(value) is not kind:
        raise BrokenReply(f"in its answer, {what} is not {_KINDS[kind]}")
    return value


def field_of(holder: Json, name: str, kind: type[T]) -> T:
    """A field that may be absent or null, which reads as empty."""
    value = holder.get(name)
    return kind() if value is None else expect(value, kind, f"`{name}`")


def objects_of(holder: Json, name: str) -> list[Json]:
    items = field_of(holder, name, list)
    for item in items:
        if type(item) is not dict:
            raise BrokenReply(f"in its answer, an entry of `{name}` is not an object")
    return items


def count_of(holder: Any, name: str) -> int:
    """A number of tokens. A wrong one is not worth failing an answer for."""
    count = holder.get(name) if isinstance(holder, dict) else None
    return count if type(count) is int else 0


def check_call_count(count: int) -> None:
    if count > _MAX_CALLS:
        raise BrokenReply(f"it made more than {_MAX_CALLS} calls in one reply")


def raise_if_error(body: Json) -> None:
    error = body.get("error") or (body if "error" in (body.get("object"), body.get("type")) else None)
    if error:
        while isinstance(error, dict) and isinstance(error.get("error"), dict):
            error = error["error"]
        said = error.get("message", error) if isinstance(error, dict) else error
        said = said if isinstance(said, str) else to_text(said)
        cause = f"it reported an error: {said}"
        if is_a_spent_account(to_text(error)):
            raise AccountSpent(cause)
        if code := requests_fault_in(error):
            raise RequestRefused(said, code)
        if isinstance(error, dict) and any(error.get(field) in _RATE_LIMITS for field in ("code", "type")):
            raise RateLimited(cause)
        raise BrokenReply(cause)


def is_json(text: str) -> bool:
    try:
        loads(text)
    except ValueError:
        return False
    return True


def distinct_call_id(given_id: object, seen: set[str]) -> str:
    """The upstream's id or, if that is missing or taken, nine letters and digits, as Mistral wants."""
    if not isinstance(given_id, str) or not given_id or given_id in seen:
        given_id = "".join(secrets.choice(string.ascii_letters + string.digits) for _ in range(9))
    seen.add(given_id)
    return given_id


def text_of(content: Any) -> str:
    """The text in a JSON value that may be a string, a list of strings or parts, or anything else."""
    if isinstance(content, list):
        texts = (part.get("text") if isinstance(part, dict) else part for part in content)
        return "".join(text for text in texts if isinstance(text, str))
    return content if isinstance(content, str) else ""


class DeltaBuilder:
    """Makes the deltas that a client is shown of a reply in another API than its own."""

    def __init__(self, *, hold_text: bool) -> None:
        self.model: str | None = None
        self._hold_text = hold_text

    def note_model(self, model: object) -> None:
        if isinstance(model, str) and model:
            self.model = model

    def say(self, kind: Said, text: str) -> Sequence[Delta]:
        if not text or (self._hold_text and kind == "text"):
            return ()
        return (Delta(model=self.model, **{kind: text}),)
