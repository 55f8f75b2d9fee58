"""The operator's `before_model` hook, applied to each of the user's texts."""

from gateway.core.errors import GatewayError
from gateway.core.hooks import HookFailed, Hooks
from gateway.core.messages.message import USER, Message, Text


class PromptHook:
    """One run's. The hook sees each text once, however many rounds follow."""

    def __init__(self, hooks: Hooks) -> None:
        self._hooks = hooks
        self._rewritten: dict[str, str] = {}

    async def applied_to(self, messages: list[Message]) -> list[Message]:
        """Raises a GatewayError if the hook blocks a text, or fails."""
        from_the_user = (part for message in messages if message.role == USER for part in message.parts)
        for text in [part.text for part in from_the_user if isinstance(part, Text)]:
            if text not in self._rewritten:
                try:
                    self._rewritten[text] = await self._hooks.before_model(text)
                except HookFailed:
                    message = "A hook that must see the user's text has failed, so the model was not asked."
                    raise GatewayError(500, message, code="hook_failed") from None
        return [message.rewritten(self._of) if message.role == USER else message for message in messages]

    def _of(self, text: str) -> str:
        return self._rewritten.get(text, text)
