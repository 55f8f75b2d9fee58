"""From what a tool gave to the message that the model reads."""

import contextlib

from gateway.core.errors import Outcome, ToolFailure
from gateway.core.jsontext import Json, loads
from gateway.core.tools.schemas import Schema
from gateway.core.tools.types import Output

EMPTY = "(the tool returned nothing)"  # some providers refuse an empty message


def check_output(output: Output, schema: Schema | None) -> None:
    if schema is None:
        return
    value = output.value if output.structured is None else output.structured
    if isinstance(value, str) and schema.problems(value):
        with contextlib.suppress(ValueError):
            value = loads(value)  # JSON under another content type
    if problems := schema.problems(value):
        message = f"The tool ran, but its result breaks its output schema: {'; '.join(problems)}."
        raise ToolFailure(Outcome.INVALID_OUTPUT, message)


def result_fields(result: Output | ToolFailure, max_chars: int) -> Json:
    """The fields of a finished call."""
    if isinstance(result, ToolFailure):
        # The message is cut, not the JSON around it.
        short = ToolFailure(result.outcome, _cut(result.message, max(max_chars, 1000)))
        return {"outcome": result.outcome.value, "result": short.as_result(), "is_json": True}
    text = result.text()
    is_json = not isinstance(result.value, str) and len(text) <= max_chars
    fields = {"outcome": Outcome.OK.value, "result": _cut(text, max_chars) or EMPTY, "is_json": is_json}
    return fields if result.state is None else fields | {"state": result.state}


def _cut(text: str, max_chars: int) -> str:
    if len(text) <= max_chars:
        return text
    return f"{text[:max_chars]}\n[truncated: only the first {max_chars} characters are shown]"
