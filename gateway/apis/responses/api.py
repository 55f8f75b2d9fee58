"""The Responses API at one upstream."""

import re
from typing import Any

from gateway.apis.model_api import Encoded, ModelApi
from gateway.apis.openai_errors import OPENAI, is_an_error_object
from gateway.apis.reading import count_of
from gateway.apis.responses.input_items import InputItems
from gateway.apis.responses.prompt import encode_responses
from gateway.apis.responses.reply import ResponsesDecoder
from gateway.core.errors import UpstreamRefusal
from gateway.core.model import Prompt


class ResponsesApi(ModelApi):
    """Encodes prompts for an upstream that speaks Responses, and reads its refusals."""

    is_lasting = True
    _sends_reasoning = True

    def encode(self, prompt: Prompt) -> Encoded:
        items = InputItems(prompt, self.settings, self.issuer, sends_reasoning=self._sends_reasoning).all()
        body, dropped = encode_responses(prompt, self.settings, items, wants_reasoning=self._sends_reasoning)
        decoder = ResponsesDecoder(self.name, self.issuer, prompt, count_of(body, "max_output_tokens"))
        return Encoded("responses", body, decoder, dropped=dropped)

    def read_refusal(self, body: Any) -> UpstreamRefusal | None:
        return UpstreamRefusal(OPENAI, body) if is_an_error_object(body) else None

    def after_refusal(self, prompt: Prompt, message: str) -> ModelApi | None:
        if self._sends_reasoning and re.search("encrypted.content", message, re.IGNORECASE):
            return _WithoutReasoning(self.name, self.settings)
        return None


class _WithoutReasoning(ResponsesApi):
    """The same API without encrypted reasoning, used after an upstream has refused it.

    The model may have none, or may be unable to read it because the upstream's key has changed.
    """

    is_lasting = False
    _sends_reasoning = False
