"""The fields in which a response repeats its request's settings. The published schemas require them all."""

from gateway.core.jsontext import Json, given

_DEFAULTS: Json = {
    "tools": [],
    "tool_choice": "auto",
    "parallel_tool_calls": True,
    "metadata": {},
    "store": True,
    "background": False,
    "truncation": "disabled",
    "service_tier": "default",
    "temperature": 1,
    "top_p": 1,
    **dict.fromkeys(["presence_penalty", "frequency_penalty", "top_logprobs"], 0),
    **dict.fromkeys(
        ["instructions", "previous_response_id", "max_output_tokens", "max_tool_calls", "reasoning"]
    ),
    **dict.fromkeys(["user", "safety_identifier", "prompt_cache_key"]),
}


def echo(body: Json) -> Json:
    """The request's settings as a response repeats them, with defaults for those that it left out."""
    fields = _DEFAULTS | given(body, "model", *_DEFAULTS)
    fields["tools"] = [_tool(tool) for tool in fields["tools"]]
    fields["text"] = text = {"format": {"type": "text"}} | given(body.get("text") or {})
    if text["format"].get("type") == "json_schema":
        text["format"] = {"description": None, "strict": False} | text["format"]
    if fields["reasoning"] is not None:
        fields["reasoning"] = {"effort": None, "summary": None} | fields["reasoning"]
    if isinstance(choice := fields["tool_choice"], dict) and choice["type"] == "allowed_tools":
        fields["tool_choice"] = {"mode": "auto"} | choice
    return fields


def _tool(tool: Json) -> Json:
    return (
        dict.fromkeys(["description", "parameters", "strict"]) | tool if tool["type"] == "function" else tool
    )
