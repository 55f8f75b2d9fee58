"""The answers of `read_result`: one page of a kept text, or the matches of a search in it."""

import time

from gateway.core.policy.regexes import Regex

_ROOM_FOR_A_REMARK = 90
_AROUND, _LONGEST_MATCH = 100, 1000  # bytes
_MOST_COUNTED = 100_000
_SECONDS_OF_COUNTING = 2.0  # the model chose the pattern, and some take long to find again and again


def page_length(room: int) -> int:
    return max(room - _ROOM_FOR_A_REMARK, 1)


def page(text: str, offset: int, size: int) -> str:
    """`text` begins at `offset` in a result of `size` characters."""
    end = offset + len(text)
    if end >= size:
        return f"{text}\n[This is the end of the result.]"
    return f"{text}\n[There is more, up to {size}. Go on with offset {end}.]"


def matches(text: str, pattern: Regex, offset: int, room: int) -> str:
    """Each match from `offset` on, with its own offset and its surroundings, for as long as there is room."""
    data, lines, count = text[offset:].encode(errors="replace"), list[str](), 0
    room -= 2 * _ROOM_FOR_A_REMARK
    read = 0  # bytes of `data`, which reach to `offset`
    onward, deadline, has_given_up = None, time.thread_time() + _SECONDS_OF_COUNTING, False
    for begin, end in pattern.spans(data):
        if has_given_up := count == _MOST_COUNTED or (count > 0 and time.thread_time() > deadline):
            break
        count += 1
        if onward is not None:
            continue
        read, offset = begin, offset + len(data[read:begin].decode(errors="ignore"))
        line = f"[offset {offset}] {_surroundings(data, begin, end)}"
        if len(line) < room or not lines:
            lines.append(line[: max(room, 0)])
            room -= len(line) + 1
        else:
            onward = offset
    total = f"{'At least ' if has_given_up else ''}{count} {'match' if count == 1 else 'matches'}."
    if onward is not None:
        lines.append(
            f"[{count - len(lines)} more did not fit. Narrow the search, or repeat it with offset {onward}.]"
        )
    return "\n".join([total, *lines])


def _surroundings(data: bytes, begin: int, end: int) -> str:
    """A match with what is near it on its own line."""
    end = min(end, begin + _LONGEST_MATCH)
    before = data[max(begin - _AROUND, 0) : begin].rpartition(b"\n")[2]
    after = data[end : end + 2 * _AROUND].partition(b"\n")[0]
    return (before + data[begin:end] + after).decode(errors="ignore")
