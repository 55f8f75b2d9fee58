"""Chat Completions at one upstream."""

from gateway.apis.chat.prompt import encode_chat
from gateway.apis.chat.reply import ChatDecoder
from gateway.apis.model_api import Encoded, ModelApi
from gateway.core.model import Prompt


class ChatApi(ModelApi):
    def encode(self, prompt: Prompt) -> Encoded:
        body, dropped = encode_chat(prompt, self.settings)
        decoder = ChatDecoder(self.name, prompt, recover=self.settings.recover_text_calls)
        return Encoded("chat/completions", body, decoder, dropped=dropped)
