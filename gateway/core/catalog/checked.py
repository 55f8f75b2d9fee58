"""A listed tool with its schemas, which are checked when first needed: an API may have a thousand."""

import functools
from collections.abc import Callable

from gateway.core.digests import digest
from gateway.core.errors import excerpt
from gateway.core.jsontext import Json
from gateway.core.schemas.compiled import Schema
from gateway.core.schemas.mending import mend
from gateway.core.search.index import tool_terms
from gateway.core.tool_server import ToolSpec


class CheckedTool:
    """Ask for `flaw` first. Only a tool with none has a `schema` and an `offered_schema`."""

    def __init__(
        self,
        spec: ToolSpec,
        warn: Callable[[str], None] = lambda _: None,
        blank: Callable[[Json], Json] = dict,
    ) -> None:
        """`blank` takes credentials out of what is shown of the tool. Calls are validated by the original."""
        self.spec = spec
        self.terms = tool_terms(spec.name, spec.description, spec.parameters)
        self._blank = blank
        self.problems: list[str] = []  # as far as it has been checked
        self._warn = warn

    @functools.cached_property
    def flaw(self) -> str | None:
        """Why the tool can't be used, if it can't."""
        try:
            _ = self.offered_schema
        except (ValueError, RecursionError) as error:
            return self._note(f"is left out, as its schema can't be used: {error}")
        _ = self.output_schema
        return None

    @functools.cached_property
    def shown(self) -> Json:
        """The tool as anyone may be shown it, and as it is stored."""
        return self._blank(self.spec.to_json()) | {"name": self.spec.name}

    @functools.cached_property
    def digest(self) -> str:
        return digest(self.shown)

    def is_as_pinned(self, pin: Json) -> bool:
        """Whether the tool still says what it said when it was pinned. A pin holds only the fields it has."""
        return digest(self.shown | pin) == self.digest

    @functools.cached_property
    def schema(self) -> Schema:
        return self._compile(self.spec.parameters)

    @functools.cached_property
    def offered_schema(self) -> Json:
        return self._blank(mend(self.schema.source))

    @functools.cached_property
    def output_schema(self) -> Schema | None:
        try:
            return None if self.spec.output_schema is None else self._compile(self.spec.output_schema)
        except (ValueError, RecursionError) as error:
            self._note(f"has its results passed on unchecked, as its output schema can't be used: {error}")
            return None

    def _compile(self, source: Json) -> Schema:
        schema = Schema(source)
        for pattern in schema.skipped_patterns:
            self._note(f"has a pattern that can't be compiled, and is skipped: {excerpt(pattern)}")
        return schema

    def _note(self, problem: str) -> str:
        self.problems.append(problem := f"`{self.spec.name}` {problem}")
        self._warn(problem)
        return problem
