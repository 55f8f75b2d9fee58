"""What went wrong at an upstream, worded for the client, and whether it is worth another try."""

import re
from collections.abc import Callable

import aiohttp

from gateway.apis.faults import Fault
from gateway.apis.model_api import ModelApi
from gateway.apis.reading import (
    AccountSpent,
    BrokenReply,
    RateLimited,
    RequestRefused,
    is_a_spent_account,
    requests_fault_in,
)
from gateway.core.errors import excerpt
from gateway.core.jsontext import loads
from gateway.http_client.channel import Response
from gateway.http_client.client import NOT_CONNECTED, TooLarge, explain, read_body

_MAX_ERROR_BYTES = 1024 * 1024
# In the words of OpenAI, vLLM and Mistral; Anthropic; llama.cpp; Gemini; xAI; Bedrock; Groq; Qwen; Kimi.
_TOO_LONG = re.compile(
    r"context.length|context window|prompt is too long|exceed context limit|exceeds the available context"
    r"|exceeds the maximum number of tokens|maximum prompt length|input is too long|reduce the length of the"
    r"|longer than the maximum model length|range of input length should be|exceeded model token limit",
    re.IGNORECASE,
)
_SHOULD_RETRY = "X-Should-Retry"  # SDKs obey it
_ABOUT_RETRYING = ("Retry-After", "Retry-After-Ms", _SHOULD_RETRY)
FAILURES = (aiohttp.ClientError, OSError, TooLarge, BrokenReply)


def from_failure(upstream: str, error: Exception, redact: Callable[[str], str]) -> Fault:
    if isinstance(error, RequestRefused):
        said = excerpt(redact(str(error)), 1000)
        fault = Fault(400, f"The upstream `{upstream}` refused the request: {said}", code=error.code)
        fault.label, fault.prompt_is_too_long = "400", bool(_TOO_LONG.search(f"{error.code} {said}"))
        return fault
    if isinstance(error, NOT_CONNECTED):
        fault = Fault(
            502, f"The upstream `{upstream}` can't be reached: {explain(error)}.", code="upstream_unreachable"
        )
    elif isinstance(error, TimeoutError):
        fault = Fault(504, f"The upstream `{upstream}` was silent for too long.", code="upstream_timeout")
        fault.label = "timeout"
    else:
        said = f"The upstream `{upstream}` failed: {excerpt(redact(_cause(error)), 1000)}."
        if isinstance(error, RateLimited):
            fault = Fault(429, said, code="rate_limit_exceeded")
            fault.label = "429"
        else:
            fault = Fault(502, said, code="upstream_error")
    fault.again, fault.elsewhere = fault.status in (429, 502) and not isinstance(error, AccountSpent), True
    return fault


async def from_refusal(api: ModelApi, response: Response, redact: Callable[[str], str]) -> Fault:
    upstream, status = api.name, response.status
    text = redact((await read_body(response.content, _MAX_ERROR_BYTES)).decode(errors="replace"))
    kept = {name: response.headers[name] for name in _ABOUT_RETRYING if name in response.headers}
    kept |= api.headers_for_client(response.headers)
    said = f"The upstream `{upstream}` answered {status}"
    try:
        body = loads(text)
    except ValueError:
        body = None
    if status < 400:
        fault = Fault(502, f"{said}, a redirect; check its base_url.", code="upstream_error")
    elif body is None and (
        text.lstrip().startswith("<") or "html" in response.headers.get("Content-Type", "")
    ):
        for_client, code = (429, "rate_limit_exceeded") if status == 429 else (502, "upstream_error")
        fault = Fault(for_client, f"{said} with an HTML page.", code=code, headers=kept)
    else:
        fault = Fault(
            status, f"{said}: {excerpt(text.strip(), 1000)}", headers=kept, refusal=api.read_refusal(body)
        )
    fault.label = str(status)
    fault.prompt_is_too_long = status == 413 or (status in (400, 422) and bool(_TOO_LONG.search(text)))
    _say_what_may_help(fault, status, text, body.get("error") if isinstance(body, dict) else None)
    return fault


def _say_what_may_help(fault: Fault, status: int, text: str, error: object) -> None:
    """Set whether the same upstream, or the next, is worth asking after this refusal."""
    may_pass = status in (408, 429) or (status >= 500 and status != 508)
    if status == 402 or is_a_spent_account(text):
        fault.elsewhere = True
    elif status >= 500 and requests_fault_in(error):  # a proxy may give any failure as its own
        fault.headers[_SHOULD_RETRY] = "false"
    else:
        is_the_models_slip = status == 400 and "tool_use_failed" in text  # Groq refusing the model's call
        fault.again, fault.elsewhere = may_pass or is_the_models_slip, may_pass
    if fault.headers.get(_SHOULD_RETRY, "").lower() == "false":
        fault.again = False


def _cause(error: Exception) -> str:
    return str(error).rstrip(".") if isinstance(error, BrokenReply) else explain(error)
