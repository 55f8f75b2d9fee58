"""The operator's regular expressions. They are RE2's, so one search takes time in proportion to its text."""

import re
from collections.abc import Iterator

_ANCHOR = re.compile(r"(?<!\[)\^|\$|\\[Az]")  # it may take a literal for one, but misses none


class Regex:
    def __init__(self, source: str) -> None:
        """Compile, or raise a ValueError that says why not."""
        import re2

        self.source = source
        self.is_anchored = _ANCHOR.search(source) is not None
        options = re2.Options()
        options.log_errors, options.never_capture = False, True
        try:
            self._compiled = re2.compile(source.encode(), options)
        except re2.error as error:
            cause = error.args[0].decode(errors="replace").partition(":")[0]  # the rest may be a secret
            raise ValueError(
                f"does not compile ({cause}); RE2 has no look-around or back-references"
            ) from None
        if self._compiled.search(b""):
            raise ValueError("matches the empty text")

    def spans(self, text: bytes) -> Iterator[tuple[int, int]]:
        return (match.span() for match in self._compiled.finditer(text))
