"""However a Messages request is spoiled, it is refused with a 400, or every API can be sent it."""

import contextlib

from hypothesis import given
from hypothesis import strategies as st

from gateway.apis.faults import Unservable
from gateway.apis.messages.request import read_request
from gateway.config.settings import Upstream
from gateway.core.errors import GatewayError
from gateway.core.jsontext import dumps, loads
from gateway.core.model import Prompt
from gateway.upstream.apis import APIS
from tests.pure.test_stream_properties import places

TEXT = {"type": "text", "text": "Hi", "cache_control": {"type": "ephemeral"}}
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
DOCUMENT = {"type": "document", "title": "a", "source": {"type": "text", "data": "words"}}
THOUGHT = {"type": "thinking", "thinking": "Hm.", "signature": "opaque"}
USE = {"type": "tool_use", "id": "toolu_1", "name": "read", "input": {"path": "a"}}
RESULT = {"type": "tool_result", "tool_use_id": "toolu_1", "is_error": False, "content": [TEXT, IMAGE]}
GOOD = {
    "model": "model",
    "max_tokens": 100,
    "system": [TEXT],
    "metadata": {"user_id": "ann"},
    "stop_sequences": ["END"],
    "thinking": {"type": "enabled", "budget_tokens": 1024},
    "output_config": {"effort": "max", "format": {"type": "json_schema", "schema": {"type": "object"}}},
    "tool_choice": {"type": "tool", "name": "read", "disable_parallel_tool_use": True},
    "tools": [
        {"name": "read", "description": "Reads", "input_schema": {"type": "object"}, "defer_loading": True},
        {"type": "web_search_20250305", "name": "web_search"},
    ],
    "messages": [
        {"role": "user", "content": [TEXT, IMAGE, DOCUMENT]},
        {"role": "assistant", "content": [THOUGHT, TEXT, USE]},
        {"role": "user", "content": [RESULT, TEXT]},
        {"role": "system", "content": "Be brief."},
    ],
}
JUNK = [
    None,
    True,
    0,
    -1.5,
    "",
    "text",
    "tool_result",
    [],
    {},
    [None],
    [[]],
    {"type": []},
    TEXT,
    [RESULT],
    [USE],
]


@given(st.data())
def test_a_spoiled_request_never_crashes_a_codec(data):
    body = loads(dumps(GOOD))
    for _ in range(data.draw(st.integers(0, 3))):
        holder, key = data.draw(st.sampled_from(list(places(body))))
        if data.draw(st.booleans()):
            holder[key] = loads(dumps(data.draw(st.sampled_from(JUNK))))
        else:
            del holder[key]
    try:
        request = read_request(body, 1000, {})
    except GatewayError as error:
        assert error.status == 400
        return
    for name in ("chat", "responses", "messages"):
        api = APIS[name](name, Upstream(base_url="http://127.0.0.1/v1"))
        with contextlib.suppress(Unservable):
            assert dumps(api.encode(Prompt(request, "model", request.messages, request.choice)).body)
