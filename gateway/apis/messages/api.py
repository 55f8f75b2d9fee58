"""The Messages API at one upstream.

Newer models bind a thinking block's signature to the tools, the system prompt and all that came before it.
Blocks go back unchanged. Only a refusal shows that one of those has changed, and then there are two ways on.
"""

import re
from collections.abc import Mapping
from typing import Any, ClassVar

from msgspec.structs import replace

from gateway.apis.messages.conversation import MESSAGES, Conversation
from gateway.apis.messages.prompt import encode_messages
from gateway.apis.messages.reply import MessagesDecoder
from gateway.apis.model_api import Encoded, ModelApi
from gateway.core.errors import UpstreamRefusal
from gateway.core.jsontext import Json
from gateway.core.model import Prompt

_BAD_SIGNATURE = re.compile(r"invalid .?(?:signature|data).? in .?(?:redacted_)?thinking|block_binding", re.I)
_BINDING_BETA = "thinking-binding-controls-2026-08-01"
_HEADER_NAMES = {"request-id": "x-request-id"} | {
    f"anthropic-ratelimit-{unit}-{what}": f"x-ratelimit-{what}-{unit}"
    for unit in ("requests", "tokens")
    for what in ("limit", "remaining")
}


class MessagesApi(ModelApi):
    standing_headers: ClassVar[dict[str, str]] = {"Anthropic-Version": "2023-06-01"}
    _sends_thinking = True

    def encode(self, prompt: Prompt) -> Encoded:
        conversation = Conversation(prompt, self.settings, self.issuer if self._sends_thinking else None)
        body, dropped = encode_messages(prompt, self.settings, conversation)
        return Encoded("messages", body, MessagesDecoder(self.name, self.issuer, prompt), dropped=dropped)

    def after_refusal(self, prompt: Prompt, message: str) -> ModelApi | None:
        return _DroppingBlocks(self.name, self.settings) if _BAD_SIGNATURE.search(message) else None

    def key_headers(self, key: str) -> dict[str, str]:
        return {"X-Api-Key": key}

    def read_refusal(self, body: Any) -> UpstreamRefusal | None:
        error = body.get("error") if isinstance(body, dict) else None
        if not isinstance(error, dict) or not isinstance(error.get("message"), str):
            return None
        return UpstreamRefusal(MESSAGES, body, error["message"], str(error.get("type") or "api_error"))

    def headers_for_client(self, headers: Mapping[str, str]) -> dict[str, str]:
        translated = {ours: headers[theirs] for theirs, ours in _HEADER_NAMES.items() if theirs in headers}
        return translated or super().headers_for_client(headers)

    def models_for_client(self, listed: list[Json]) -> list[Json]:
        return [
            {"id": model["id"], "object": "model", "created": 0, "owned_by": self.name} for model in listed
        ]


class _DroppingBlocks(MessagesApi):
    """Asks the upstream to drop the blocks that no longer fit, which keeps those that do."""

    is_lasting = True

    def encode(self, prompt: Prompt) -> Encoded:
        request = super().encode(prompt)
        thinking = request.body.get("thinking", {"type": "adaptive"})  # the default of every model that binds
        if not isinstance(thinking, dict) or thinking.get("type") == "disabled":
            return request
        request.body["thinking"] = thinking | {"block_binding": {"prefix_mismatch_behavior": "drop_block"}}
        return replace(request, headers={"Anthropic-Beta": _BINDING_BETA})

    def after_refusal(self, prompt: Prompt, message: str) -> ModelApi | None:
        is_about_thinking = re.search("thinking|anthropic-beta", message, re.IGNORECASE)
        return _WithoutThinking(self.name, self.settings) if is_about_thinking else None


class _WithoutThinking(MessagesApi):
    """For an upstream that can't drop blocks, or can't read them at all."""

    _sends_thinking = False

    def after_refusal(self, prompt: Prompt, message: str) -> ModelApi | None:
        return None
