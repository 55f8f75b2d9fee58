"""The Responses API at one upstream."""

import re
from typing import Any

from gateway.core.model import Prompt
from gateway.upstream.model_api import Encoded, ModelApi
from gateway.upstream.reading import count_of
from gateway.upstream.responses.decode import ResponsesDecoder
from gateway.upstream.responses.encode import encode_responses
from gateway.upstream.responses.input_items import InputItems


class ResponsesApi(ModelApi):
    is_lasting = True
    _sends_reasoning = True

    def encode(self, prompt: Prompt) -> Encoded:
        items = InputItems(prompt, self.settings, self.issuer, sends_reasoning=self._sends_reasoning).all()
        body = encode_responses(prompt, self.settings, items, wants_reasoning=self._sends_reasoning)
        decoder = ResponsesDecoder(self.name, self.issuer, prompt, count_of(body, "max_output_tokens"))
        searches = prompt.native is None and prompt.body.get("web_search_options") is not None
        return Encoded("responses", body, decoder, dropped=["web_search"] if searches else [])

    def error_for_client(self, body: Any) -> Any:
        return body if isinstance(body, dict) and isinstance(body.get("error"), dict) else None

    def after_refusal(self, prompt: Prompt, message: str) -> ModelApi | None:
        if self._sends_reasoning and re.search("encrypted.content", message, re.IGNORECASE):
            return _WithoutReasoning(self.name, self.settings)
        return None


class _WithoutReasoning(ResponsesApi):
    """For a model that has no encrypted reasoning, or can't read it since the upstream's key changed."""

    is_lasting = False
    _sends_reasoning = False
