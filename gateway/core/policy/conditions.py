"""CEL expressions, as rules use them."""

import functools
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from gateway.core.jsontext import dumps, loads
from gateway.core.policy.cel_source import CelSource
from gateway.core.policy.cel_tree import CelTree

if TYPE_CHECKING:
    from cel_expr_python import cel

VARIABLES = (
    "args",
    "tool",
    "server",
    "key",
    "agent",
    "user",
    "groups",
    "called",
    "claims",
    "now",
    "untrusted",
)

_UNDECLARED = re.compile(r"undeclared reference to '\.?(\w+)")
_LONG_INTEGER_OR_NUL = re.compile(rb"\d{19}|\\u0000")
_SHORT_LIST = 250
_CHUNK = 32


class Undecidable(Exception):
    """An expression failed to evaluate. It never quotes a value, which a question would show as our text."""


class Expression:
    def __init__(self, source: str) -> None:
        """Compile, or raise a ValueError that says why not."""
        self.source = source
        text = CelSource(source).in_standard_spelling()
        is_standard = _is_standard(text)
        environment = _environment(with_strings=not is_standard)
        try:  # types are left to run time, where `double(args.amount) > 100` is as good as it looks
            self._program = environment.compile(text.text, disable_check=True)
            self._program_for_long_lists = environment.compile(text.in_chunks(), disable_check=True)
        except RuntimeError as error:
            raise ValueError(f"does not compile as CEL: {_first_complaint(error)}") from None
        tree = CelTree(self._program.serialize())
        # With a flaw, it is undecidable for every call.
        self.flaw = None if is_standard else _unknown_name(text, tree, environment)
        self._splits_text = "split" in tree.functions
        self.arguments = tree.arguments
        self._arguments_read = None if tree.reads_other_arguments else tree.arguments  # None: any of them
        self._variables = tree.variables.intersection(VARIABLES)

    def uses(self, variable: str) -> bool:
        return variable in self._variables

    def evaluate(self, facts: Mapping[str, Any]) -> Any:
        """A fact that is None is unknown: an expression that needs it is undecidable."""
        if self.flaw:
            raise Undecidable(f"it {self.flaw}")
        known = {name: facts[name] for name in self._variables if facts.get(name) is not None}
        if "args" in known and self._arguments_read is not None:
            known["args"] = {
                name: known["args"][name] for name in self._arguments_read & known["args"].keys()
            }
        if "claims" in known:
            known["claims"] = loads(known["claims"])
        written = dumps(known)
        most_items = len(written) // 2 if self._splits_text else written.count(b",")
        program = self._program if most_items < _SHORT_LIST else self._program_for_long_lists
        try:
            data = _exact(known) if _LONG_INTEGER_OR_NUL.search(written) else known
            result = program.eval(data=data)
            if result.type().name() != "ERROR":
                return result.plain_value()
            complaint = str(result.value())
        except (RuntimeError, ValueError) as error:
            complaint = str(error)
        raise Undecidable(self._cause(complaint, known))

    def _cause(self, complaint: str, known: Mapping[str, Any]) -> str:
        if complaint.startswith("INTERNAL: Iteration budget"):
            return "it would take more than 10,000 iterations"
        if "called" in self._variables - known.keys():
            return "the conversation has earlier turns whose calls are not known"
        if "groups" in self._variables - known.keys():
            return "the user has more groups than fit in their token"
        if complaint.startswith("NOT_FOUND"):
            return "it needs a value that the call doesn't have"
        return "it doesn't fit the call's values"


def _is_standard(text: CelSource) -> bool:
    """Whether it surely does without the string extensions."""
    try:
        _environment(with_strings=False).compile(text.text)
    except RuntimeError:
        return False
    return True


def _unknown_name(text: CelSource, tree: CelTree, environment: "cel.Env") -> str | None:
    """Words for a function that doesn't exist. A variable that doesn't exist is a ValueError."""
    try:
        environment.compile(text.text)
    except RuntimeError as error:
        for name in _UNDECLARED.findall(str(error)):
            if name in tree.functions:
                return f"calls `{name}`, which is no function of CEL or its string extensions"
            if name in tree.loop_variables:
                return f"uses `{name}` outside its loop"
            raise ValueError(f"uses `{name}`, which is none of: {', '.join(VARIABLES)}") from None
    return None


def _first_complaint(error: RuntimeError) -> str:
    return str(error).partition("\n")[0].rpartition("<input>:")[2]


def _exact(value: Any) -> Any:
    """CEL has no integer past 64 bits. As text it stays distinct, and can't pass for small."""
    if isinstance(value, dict):
        return {_exact(key): _exact(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_exact(item) for item in value]
    if isinstance(value, int) and not -(2**63) <= value < 2**64:
        return str(value)
    if isinstance(value, str) and "\0" in value:  # the library would see only the text before it
        raise Undecidable("a value holds the character NUL")
    return value


@functools.cache
def _environment(*, with_strings: bool) -> "cel.Env":
    """The library takes 9 MB and its string extensions 3 MB, so each is loaded only once it is needed."""
    from cel_expr_python import cel

    extensions = []
    if with_strings:
        from cel_expr_python.ext import ext_strings

        extensions.append(ext_strings.ExtStrings())

    def method(name: str, implementation: Any, *receivers: cel.Type) -> cel.FunctionDecl:
        overloads = [
            cel.Overload(f"{name}_{at}", cel.Type.LIST, [receiver], is_member=True, impl=implementation)
            for at, receiver in enumerate(receivers)
        ]
        return cel.FunctionDecl(name, overloads)

    return cel.NewEnv(
        variables=dict.fromkeys(VARIABLES, cel.Type.DYN),
        extensions=extensions,
        functions=[
            method("_chunks", _chunks, cel.Type.LIST, cel.Type.MAP),
            method("_joined", _joined, cel.Type.LIST),
        ],
    )


def _chunks(items_or_keys: list[Any] | dict[Any, Any]) -> list[list[Any]]:
    items = list(items_or_keys)
    return [items[at : at + _CHUNK] for at in range(0, len(items), _CHUNK)]


def _joined(chunks: list[list[Any]]) -> list[Any]:
    return [item for chunk in chunks for item in chunk]
