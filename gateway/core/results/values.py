"""A tool's output as the one value that a script's function returns."""

from msgspec.structs import replace

from gateway.core.jsontext import object_in
from gateway.core.results.parts import BlobPart, NotePart, ResourcePart, Result
from gateway.core.tool_server import Blob, Output, part_of


def as_one_value(output: Output) -> Output:
    """Without the wrapping and the repeats that MCP servers put around a value.

    Their SDKs split a list into one text for each item, and give the list itself as `{"result": [...]}`. Some
    servers say a few words as text, and give the data only as `structuredContent`.
    """
    structured = output.structured
    if structured is None or any(isinstance(part, Blob) for part in output.parts):
        return output
    if isinstance(structured, dict) and list(structured) == ["result"]:
        value = structured["result"]
        is_said_as_one = len(output.parts) == 1 and not isinstance(value, list) and not output.notes
        return output if is_said_as_one else replace(output, parts=[part_of(value)], notes=())
    as_notes = [note for note in output.notes if object_in(note)]
    return replace(output, parts=as_notes[:1], notes=()) if as_notes else output


def text_for_a_script(result: Result) -> str:
    """A file is given as its link."""
    own = (part for part in result.parts if not isinstance(part, NotePart | ResourcePart))
    return "\n".join((part.link or part.text) if isinstance(part, BlobPart) else part.text for part in own)
