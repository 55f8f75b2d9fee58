"""From a transcript to the prompt of one round."""

from gateway.core.catalog.offer import Offer
from gateway.core.journal.journals import Journals
from gateway.core.memory.stored_images import StoredImages
from gateway.core.memory.transcript import Transcript
from gateway.core.model import Prompt
from gateway.core.request import RunRequest
from gateway.core.run.prompt_hook import PromptHook
from gateway.core.snapshot import Snapshot


class Prompter:
    """One request's. It remembers what it has loaded and rewritten, so later rounds cost less."""

    def __init__(self, request: RunRequest, offer: Offer, snapshot: Snapshot, journals: Journals) -> None:
        self._request = request
        self._offer = offer
        self._images = StoredImages(journals) if snapshot.model.traits(request.model).takes_images else None
        self._hook = (
            PromptHook(snapshot.hooks) if snapshot.hooks and snapshot.hooks.rewrites_prompts else None
        )

    async def prompt(self, transcript: Transcript, *, is_last: bool = False) -> Prompt:
        """Raises a GatewayError if the operator's hook blocks one of the user's texts."""
        request, messages = self._request, transcript.messages
        tools, choice = self._offer.for_round(is_last=is_last)
        if self._images is not None:
            messages = await self._images.loaded_into(messages)
        if self._hook is not None:
            messages = await self._hook.applied_to(messages)
        return Prompt(
            request.ask,
            request.model,
            self._offer.with_aliases(messages),
            choice,
            request.headers,
            self._offer,
            tools,
            system_prompt=request.agent.system_prompt if request.agent else "",
        )
