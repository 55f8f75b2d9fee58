"""The Messages API at one upstream.

Newer models bind a thinking block's signature to the tools, the system prompt and all that came before it.
Blocks go back unchanged. Only a refusal shows that one of those has changed, and then there are two ways on.
"""

import re
from collections.abc import Mapping
from typing import Any, ClassVar

from msgspec.structs import replace

from gateway.apis.messages.blocks import MESSAGES, own_request
from gateway.apis.messages.conversation import Conversation
from gateway.apis.messages.errors import HEADER_NAMES
from gateway.apis.messages.prompt import encode_messages
from gateway.apis.messages.reply import MessagesDecoder
from gateway.apis.model_api import Encoded, ModelApi
from gateway.core.errors import UpstreamRefusal
from gateway.core.jsontext import Json
from gateway.core.model import Prompt

_BAD_SIGNATURE = re.compile(r"invalid .?(?:signature|data).? in .?(?:redacted_)?thinking|block_binding", re.I)
_BINDING_BETA = "thinking-binding-controls-2026-08-01"
_NOT_COUNTED = (
    *("max_tokens", "stream", "temperature", "top_p", "top_k", "stop_sequences", "metadata", "service_tier"),
    "inference_geo",
)


class MessagesApi(ModelApi):
    next_page_param = "after_id"
    standing_headers: ClassVar[dict[str, str]] = {"Anthropic-Version": "2023-06-01"}
    _sends_thinking = True

    def encode(self, prompt: Prompt) -> Encoded:
        conversation = Conversation(prompt, self.settings, self.issuer if self._sends_thinking else None)
        body, dropped = encode_messages(prompt, self.settings, conversation)
        own = own_request(prompt.request)
        decoder = MessagesDecoder(self.name, self.issuer, prompt)
        return Encoded("messages", body, decoder, own.headers if own else {}, dropped)

    def counting(self, request: Encoded) -> Encoded | None:
        body = {name: value for name, value in request.body.items() if name not in _NOT_COUNTED}
        return replace(request, path="messages/count_tokens", body=body)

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
        translated = {ours: headers[theirs] for theirs, ours in HEADER_NAMES.items() if theirs in headers}
        return translated or super().headers_for_client(headers)

    def models_for_client(self, listed: list[Json]) -> list[Json]:
        """Anthropic's own fields stay, for a client that asks in its terms."""
        return [model | {"object": "model", "created": 0, "owned_by": self.name} for model in listed]


class _DroppingBlocks(MessagesApi):
    """Asks the upstream to drop the blocks that no longer fit, which keeps those that do."""

    is_lasting = True

    def encode(self, prompt: Prompt) -> Encoded:
        request = super().encode(prompt)
        thinking = request.body.get("thinking", {"type": "adaptive"})  # the default of every model that binds
        if not isinstance(thinking, dict) or thinking.get("type") == "disabled":
            return request
        request.body["thinking"] = thinking | {"block_binding": {"prefix_mismatch_behavior": "drop_block"}}
        betas = ",".join(filter(None, [request.headers.get("Anthropic-Beta"), _BINDING_BETA]))
        return replace(request, headers={**request.headers, "Anthropic-Beta": betas})

    def after_refusal(self, prompt: Prompt, message: str) -> ModelApi | None:
        is_about_thinking = re.search("thinking|anthropic-beta", message, re.IGNORECASE)
        return _WithoutThinking(self.name, self.settings) if is_about_thinking else None


class _WithoutThinking(MessagesApi):
    """For an upstream that can't drop blocks, or can't read them at all."""

    _sends_thinking = False

    def after_refusal(self, prompt: Prompt, message: str) -> ModelApi | None:
        return None
