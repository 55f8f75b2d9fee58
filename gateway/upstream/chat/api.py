"""Chat Completions at one upstream."""

from gateway.core.model import Prompt
from gateway.upstream.chat.decode import ChatDecoder
from gateway.upstream.chat.encode import encode_chat
from gateway.upstream.model_api import Encoded, ModelApi


class ChatApi(ModelApi):
    def encode(self, prompt: Prompt) -> Encoded:
        body, dropped = encode_chat(prompt, self.settings)
        decoder = ChatDecoder(self.name, prompt, recover=self.settings.recover_text_calls)
        return Encoded("chat/completions", body, decoder, dropped=dropped)
