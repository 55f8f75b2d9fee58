"""Joins the streamed fragments of a message and of its calls. Fields that we don't know are kept."""

import itertools
from dataclasses import dataclass, field
from typing import Any

from gateway.apis.reading import check_call_count, distinct_call_id, expect, field_of, is_json
from gateway.core.jsontext import Json, dumps, loads, to_text

_TEXTS = frozenset({"content", "reasoning", "reasoning_content", "refusal", "arguments", "input", "text"})
_PLACEHOLDER = "{}"
_BLOCK_TEXTS = ("text", "summary")


class Fields:
    """An object that arrives in pieces: text is joined, lists grow, objects merge."""

    def __init__(self) -> None:
        self.pieces: dict[str, list[Any]] = {}

    def add(self, fragment: Json) -> None:
        for key, value in fragment.items():
            pieces = self.pieces.setdefault(key, [])
            # A label, such as a name or a role, may be repeated whole in every chunk.
            if value is not None and (key in _TEXTS or not _repeats(pieces, value)):
                pieces.append(value)

    def whole(self) -> Json:
        return {key: _join(key, pieces) for key, pieces in self.pieces.items()}


def _repeats(pieces: list[Any], value: Any) -> bool:
    """Whether a string only repeats the text that the pieces so far add up to."""
    is_label = isinstance(value, str) and len(pieces) < 64 and all(isinstance(piece, str) for piece in pieces)
    return is_label and bool(pieces) and "".join(pieces) == value


def _join(key: str, pieces: list[Any]) -> Any:
    kinds = set(map(type, pieces))
    if kinds == {str}:
        return "".join(pieces)
    if kinds == {dict}:
        merged = Fields()
        for piece in pieces:
            merged.add(piece)
        return merged.whole()
    if kinds in ({list}, {list, str}):  # Mistral streams its thinking as parts, and then plain text
        lists = (
            [{"type": "text", "text": piece}] if isinstance(piece, str) else piece
            for piece in pieces
            if piece
        )
        items = list(itertools.chain.from_iterable(lists))
        return _join_blocks(items) if key == "reasoning_details" or str in kinds else items
    return pieces[-1] if pieces else None


def _join_blocks(fragments: list[Any]) -> list[Any]:
    """Merge the text fragments that have the same type and index into one block each.

    OpenRouter signs the whole text of a block, so its fragments must be sent back as one.
    """
    blocks: list[Any] = []
    by_place: dict[tuple[str, str], Json] = {}
    for fragment in fragments:
        if not isinstance(fragment, dict) or fragment.get("type") not in (
            "reasoning.text",
            "reasoning.summary",
            "text",
        ):
            blocks.append(fragment)
            continue
        place = fragment["type"], str(fragment.get("index"))
        if (block := by_place.get(place)) is None:
            blocks.append(block := by_place.setdefault(place, {}))
        for key, value in fragment.items():
            if key in _BLOCK_TEXTS and isinstance(value, str) and isinstance(block.get(key), str):
                block[key] += value
            elif value or key not in block:
                block[key] = value
    return blocks


@dataclass(slots=True)
class _Draft:
    """One tool call whose fragments are still arriving."""

    id: str
    kind: str = ""
    named: bool = False
    arguments: list[str] = field(default_factory=list)
    fields: Fields = field(default_factory=Fields)

    def is_complete_before(self, text: str) -> bool:
        """Whether this call is complete, so that `text` must begin the arguments of another call.

        It is asked when a fragment has a name and arguments, but no id to tell the calls apart by.
        """
        if not is_json(so_far := _join_arguments(self.arguments)):
            return False
        is_in_pieces = bool(self.id) or len(self.arguments) > 1  # else each chunk seems to be one whole call
        return not (is_in_pieces and (so_far == _PLACEHOLDER or _is_same_object(so_far, text)))


class CallFragments:
    """Sorts a stream's tool-call fragments into whole calls.

    A fragment's `index` is not enough for that. Providers leave it out (Gemini), give every call index 0
    (Ollama), or repeat ids.
    """

    def __init__(self) -> None:
        self._drafts: list[_Draft] = []
        self._by_index: dict[int, _Draft] = {}
        self._by_id: dict[str, _Draft] = {}

    def add(self, fragment: Json) -> None:
        rest = dict(fragment)
        index, call_id, kind = rest.pop("index", None), rest.pop("id", None), rest.pop("type", None)
        index = None if index is None else expect(index, int, "a call's `index`")
        function = dict(field_of(rest, "function", dict))
        rest.pop("function", None)
        arguments = function.pop("arguments", None)
        named = bool(function.get("name") or field_of(rest, "custom", dict).get("name"))
        text = arguments if isinstance(arguments, str | None) else to_text(arguments)
        draft = self._draft_for(index, str(call_id or ""), named, text or "")
        draft.kind, draft.named = draft.kind or kind or "", draft.named or named
        draft.fields.add(rest | {"function": function} if function else rest)
        if text:
            draft.arguments.append(text)

    def whole(self) -> list[Json]:
        calls = []
        for draft in self._drafts:
            call = {"id": draft.id, "type": draft.kind, **draft.fields.whole()}
            if draft.arguments or "function" in call:
                call["function"] = call.get("function", {}) | {"arguments": _join_arguments(draft.arguments)}
            if draft.named or draft.arguments or draft.id:
                calls.append(call)
        return calls

    def _draft_for(self, index: int | None, call_id: str, named: bool, text: str) -> _Draft:
        """The call that a fragment continues, or a new one if the fragment begins a call."""
        latest = self._drafts[-1] if self._drafts else None
        draft = self._by_id.get(call_id, latest) if index is None else self._by_index.get(index)
        if draft is not None and draft.named and named:
            if call_id and call_id != draft.id:
                draft = None if draft.id else draft
            elif not call_id and text.startswith("{") and draft.is_complete_before(text):
                draft = None  # no id to go by, but the call before it is complete
        elif draft is None and not named and not call_id and text:
            draft = latest if latest and not is_json("".join(latest.arguments)) else None
        if draft is None:
            check_call_count(len(self._drafts) + 1)
            self._drafts.append(draft := _Draft(call_id))
        draft.id = draft.id or call_id
        if index is not None:
            self._by_index[index] = draft
        if call_id:
            self._by_id[call_id] = draft
        return draft


def _join_arguments(pieces: list[str]) -> str:
    """Join the streamed pieces of a call's arguments into one text.

    Normally they are concatenated. Only if that is not JSON are other readings tried: a leading `{}` was a
    placeholder, each piece was a snapshot of all so far, or the last piece repeats the whole. None of these
    completes broken JSON, or chooses between different values.
    """
    joined = "".join(pieces)
    if len(pieces) < 2 or is_json(joined):
        return joined
    if pieces[0] == _PLACEHOLDER:
        return _join_arguments(list(itertools.dropwhile(_PLACEHOLDER.__eq__, pieces)) or [_PLACEHOLDER])
    are_snapshots = all(later.startswith(earlier) for earlier, later in itertools.pairwise(pieces))
    return pieces[-1] if are_snapshots or _is_same_object("".join(pieces[:-1]), pieces[-1]) else joined


def _is_same_object(first: str, second: str) -> bool:
    return is_json(first) and is_json(second) and dumps(loads(first)) == dumps(loads(second))


def tidy_calls(calls: list[Json]) -> list[Json]:
    """Give each call an id of its own, a type, and text as its name and arguments."""
    seen: set[str] = set()
    for call in calls:
        call["id"] = distinct_call_id(call.get("id"), seen)
        call["type"] = field_of(call, "type", str) or ("custom" if call.get("custom") else "function")
        if call["type"] == "function" or call["type"] not in call:
            function = call["function"] = dict(field_of(call, "function", dict))
            function["name"] = str(function.get("name") or "")
            if not isinstance(arguments := function.get("arguments"), str):
                function["arguments"] = "{}" if arguments is None else to_text(arguments)
        else:
            call.pop("function", None)
    return calls
