"""CEL expressions, as rules use them."""

import functools
import importlib.machinery
import importlib.util
import re
import sys
from collections.abc import Mapping
from typing import Any

VARIABLES = ("args", "tool", "server", "key", "agent", "user", "groups", "called")

_STRING = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\"""")
_LOOP_VARIABLE = re.compile(r"\.\s*(?:all|exists|exists_one|existsOne|filter|map)\s*\(\s*(\w+)")
_ARGUMENT = re.compile(r"(?<![\w.])args\s*\.\s*(\w+)\b(?!\s*\()")
_INDEXED_ARGUMENT = re.compile(r"""(?<![\w.])args\s*\[\s*['"]([^'"]+)['"]\s*]""")


class Undecidable(Exception):
    """An expression failed to evaluate."""


class Expression:
    def __init__(self, source: str) -> None:
        """Compile, or raise a ValueError that says why not."""
        self.source = source
        try:
            self._program = _cel().compile(source)
        except ValueError as error:
            raise ValueError(f"does not compile as CEL: {error}") from None
        used = set(self._program.variables()) - set(_LOOP_VARIABLE.findall(source))
        if unknown := sorted(name for name in used - set(VARIABLES) if not name.startswith("@")):
            raise ValueError(f"uses `{unknown[0]}`, which is none of: {', '.join(VARIABLES)}")
        self._variables = used

    @property
    def arguments(self) -> set[str]:
        """The arguments that it names outright."""
        return {*_ARGUMENT.findall(_STRING.sub("''", self.source)), *_INDEXED_ARGUMENT.findall(self.source)}

    def uses(self, variable: str) -> bool:
        return variable in self._variables

    def evaluate(self, facts: Mapping[str, Any]) -> Any:
        """A fact that is None is unknown: an expression that needs it is undecidable."""
        known = {name: _exact(facts[name]) for name in self._variables if facts.get(name) is not None}
        try:
            return self._program.execute(known)
        except Exception as error:  # the library raises assorted built-in exceptions
            raise Undecidable(self._cause(error, known)) from None

    def _cause(self, error: Exception, known: Mapping[str, Any]) -> str:
        """In our own words. The library's may quote a value, and a question would show that as our text."""
        if "called" in self._variables - known.keys():
            return "the conversation has earlier turns whose calls are not known"
        if isinstance(error, KeyError):
            return "it needs a value that the call doesn't have"
        return "it doesn't fit the call's values"


def _exact(value: Any) -> Any:
    """CEL would round an integer past 64 bits. As text it stays distinct, and can't pass for small."""
    if isinstance(value, dict):
        return {key: _exact(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_exact(item) for item in value]
    if isinstance(value, int) and not -(2**63) <= value < 2**64:
        return str(value)
    return value


@functools.cache
def _cel() -> Any:
    """The evaluator alone: `import cel` also loads its interactive shell, which takes 0.3 s."""
    if "cel.cel" not in sys.modules:
        package = importlib.util.find_spec("cel")
        assert package is not None
        spec = importlib.machinery.PathFinder.find_spec("cel.cel", package.submodule_search_locations)
        assert spec is not None and spec.loader is not None
        sys.modules["cel.cel"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules["cel.cel"])
    return sys.modules["cel.cel"]
