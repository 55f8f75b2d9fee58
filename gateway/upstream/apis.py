"""Which class speaks each value of an upstream's `api`."""

import re

from yarl import URL

from gateway.apis.chat.api import ChatApi
from gateway.apis.messages.api import MessagesApi
from gateway.apis.model_api import Encoded, ModelApi
from gateway.apis.responses.api import ResponsesApi
from gateway.apis.responses.items import RESPONSES
from gateway.apis.responses.prompt import in_own_terms
from gateway.config.settings import Upstream
from gateway.core.model import Prompt

_OPENAI_HOST = re.compile(r"(?:[a-z]+\.)?api\.openai\.com")  # with the regional ones


class AutoApi(ModelApi):
    """Chat Completions, unless OpenAI can be asked in the client's own terms or a refusal says otherwise."""

    def __init__(self, name: str, settings: Upstream) -> None:
        super().__init__(name, settings)
        self._chat = ChatApi(name, settings)
        self._responses = ResponsesApi(
            name, settings.model_copy(update={"body": in_own_terms(settings.body)})
        )
        self._is_openai = bool(_OPENAI_HOST.fullmatch(URL(settings.base_url).host or ""))

    def encode(self, prompt: Prompt) -> Encoded:
        return self._first_choice(prompt).encode(prompt)

    def after_refusal(self, prompt: Prompt, message: str) -> ModelApi | None:
        if self._first_choice(prompt) is self._responses:
            return self._responses.after_refusal(prompt, message)
        return self._responses if "v1/responses" in message.replace("\\/", "/") else None

    def _first_choice(self, prompt: Prompt) -> ModelApi:
        return self._responses if self._is_openai and prompt.request.api == RESPONSES else self._chat


APIS: dict[str, type[ModelApi]] = {
    "auto": AutoApi,
    "chat": ChatApi,
    "responses": ResponsesApi,
    "messages": MessagesApi,
}
