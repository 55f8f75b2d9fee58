"""Chat Completions at one upstream."""

from gateway.config.settings import Upstream
from gateway.core.jsontext import Json
from gateway.core.model import Prompt
from gateway.upstream.chat.decode import ChatDecoder
from gateway.upstream.chat.encode import adapt
from gateway.upstream.model_api import Decoder


class ChatApi:
    path = "chat/completions"

    def __init__(self, name: str, settings: Upstream) -> None:
        self._name = name
        self._settings = settings

    def encode(self, prompt: Prompt) -> tuple[Json, Decoder]:
        decoder = ChatDecoder(self._name, prompt, recover=self._settings.recover_text_calls)
        return adapt(prompt.body, self._settings), decoder
