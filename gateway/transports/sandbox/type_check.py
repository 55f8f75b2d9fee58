"""Which of the type checker's complaints stop a script.

The checker also objects to much that runs well, such as `re.search(...).group(0)` or a sum over a list of
mixed dicts. Refusing that would cost the model a round for nothing. So only sure mistakes count: bad syntax,
a name or module that doesn't exist, and a wrong call of a tool. The check is a help to the model and no
guard, since every call is validated anyway.
"""

import re
from collections.abc import Collection

from gateway.core.errors import excerpt

_COMPLAINT = re.compile(r"^[^:\n]*:(?P<line>\d+):\d+: \w+\[(?P<rule>[\w-]+)] (?P<words>.*)$", re.MULTILINE)
_ALWAYS = ("invalid-syntax", "import-not-found", "unresolved-import", "unused-awaitable")
_NAME = re.compile(r"Name `(\w+)`")
_ABOUT_A_CALL = (
    "missing-argument",
    "unknown-argument",
    "too-many-positional-arguments",
    "invalid-argument-type",
)
_UNKNOWN_TO_THE_CHECKER = {  # although the sandbox has them
    *("filter", "format", "getattr", "hasattr", "issubclass", "map", "setattr"),
    *("ImportError", "ModuleNotFoundError", "UnboundLocalError", "UnicodeDecodeError", "UnicodeEncodeError"),
}
_FUNCTION = re.compile(r"function `(\w+)`")
_TYPES = re.compile(r"Expected `(?P<expected>.*)`, found `(?P<found>.*)`")
_MOST_SHOWN = 10


def sure_mistakes(diagnostics: str, functions: Collection[str]) -> list[str]:
    """One line for each, from the checker's `concise` format."""
    return [
        f"line {complaint['line']}: {excerpt(complaint['words'], 500)}"
        for complaint in _COMPLAINT.finditer(diagnostics)
        if _is_sure(complaint["rule"], complaint["words"], functions)
    ][:_MOST_SHOWN]


def _is_sure(rule: str, words: str, functions: Collection[str]) -> bool:
    if rule in _ALWAYS or (rule == "unresolved-attribute" and words.startswith("Module ")):
        return True
    if rule == "unresolved-reference":
        return not any(name in _UNKNOWN_TO_THE_CHECKER for name in _NAME.findall(words))
    function = _FUNCTION.search(words)
    if (
        rule not in _ABOUT_A_CALL
        or not function
        or function[1] not in (*functions, "read_result", "save_file")
    ):
        return False
    if types := _TYPES.search(words):
        may_be_a_choice = "Literal" in types["expected"] and "Literal" not in types["found"]
        return not (
            may_be_a_choice or "|" in types["found"] or types["found"].startswith(("float", "Decimal"))
        )
    return True
