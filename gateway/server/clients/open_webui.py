"""What is particular to Open WebUI and its default templates, for keys with `client: open-webui`."""

from gateway.core.jsontext import Json
from gateway.core.messages.own_words import is_aside
from gateway.core.messages.request import ModelRequest
from gateway.server.clients.narration import describe

_WRAPPERS = (("<context>", "</context>"), ("<attached_files>", "</attached_files>"))
_TASK = "### Task:"


class StatusLine:
    """The calls as the events that Open WebUI shows above an answer. It animates one that is not done."""

    def __init__(self) -> None:
        self._under_way: dict[str, str] = {}  # each call's description, by its id

    def after(self, call: Json) -> list[Json]:
        self._under_way.pop(call["id"], None)
        said = describe(call)
        if call["outcome"] is None and call.get("waiting_for") != "user":
            self._under_way[call["id"]] = said
            return [_status(said, done=False)]
        return [
            _status(said, done=True),
            *(_status(other, done=False) for other in [*self._under_way.values()][-1:]),
        ]

    def closing(self) -> list[Json]:
        return [_status(said, done=True) for said in [*self._under_way.values()][-1:]]


def _status(description: str, *, done: bool) -> Json:
    return {"event": {"type": "status", "data": {"description": description, "done": done}}}


def is_a_chore(ask: ModelRequest) -> bool:
    """Whether it asks for a title, tags, follow-ups or queries. Its retrieval template begins as those do."""
    spoken = [message for message in ask.messages if not is_aside(message)]
    text = spoken[0].text.strip() if len(spoken) == 1 else ""
    return (
        text.startswith(_TASK)
        and (text.endswith("</chat_history>") or "</context>" not in text)
        and "<chat_history>" in text
    )


def unwrap(text: str) -> str:
    """The last closing tag is the template's own, whatever the passages or the files' names hold."""
    ends = [
        text.rfind(closing) + len(closing)
        for opening, closing in _WRAPPERS
        if opening in text and closing in text
    ]
    return text[max(ends, default=0) :]
