"""An API's description, in one file or many. Another file is read when a reference first leads to it."""

import hashlib
from typing import Any
from urllib.parse import urljoin

from gateway.config.document import Document
from gateway.core.errors import SetupError, excerpt
from gateway.core.jsontext import Json, loads
from gateway.core.schemas.walk import resolve
from gateway.transports.openapi.files import MAX_BYTES, SpecFiles

_MAX_FILES, _MAX_BYTES_IN_ALL = 10_000, 2 * MAX_BYTES
_MAX_CHAINED_REFERENCES = 32


class Spec:
    """A parsed OpenAPI 3 or Swagger 2.0 document, whose references can be followed.

    Creating it raises a SetupError if the first file can't be used. Following a broken reference raises a
    ValueError.
    """

    def __init__(self, files: SpecFiles, digests: dict[str, bytes]) -> None:
        """The digest of each file that is read is added to `digests`, for `has_changed` to compare later."""
        self.label = files.label(files.root)
        self._files = files
        self._digests = digests
        self._size = 0
        self._documents: dict[str, Any] = {}
        self._failures: dict[str, str] = {}
        root = self._documents[files.root] = self._parse(files.root)
        self.is_swagger = isinstance(root, dict) and str(root.get("swagger")).startswith("2")
        if not (self.is_swagger or (isinstance(root, dict) and str(root.get("openapi")).startswith("3."))):
            raise SetupError(f"{self.label} is neither an OpenAPI 3 nor a Swagger 2.0 document")
        self.root: Json = root

    def follow(self, node: Any) -> Any:
        """What a chain of references leads to."""
        for _ in range(_MAX_CHAINED_REFERENCES):
            if not isinstance(node, dict) or "$ref" not in node:
                return node
            target = self.target(node["$ref"])
            siblings = {key: value for key, value in node.items() if key != "$ref"}
            node = target | siblings if isinstance(target, dict) else target
        raise ValueError("its references go round in a circle")

    def target(self, reference: str) -> Any:
        """What one reference points at, without following any reference that is found there."""
        file, _, pointer = reference.partition("#")
        document = self._document(uri := urljoin(self._files.base, file)) if file else self.root
        if (target := resolve(document, f"#{pointer}")) is None:
            label = self._files.label(uri) if file else "the spec"
            raise ValueError(f"`#{excerpt(pointer)}` is not in {label}")
        return target

    def _document(self, uri: str) -> Any:
        if uri not in self._documents and uri not in self._failures:
            try:
                self._documents[uri] = _with_whole_references(self._parse(uri), uri)
            except SetupError as error:
                self._failures[uri] = str(error)
        if uri in self._failures:
            raise ValueError(self._failures[uri])
        return self._documents[uri]

    def _parse(self, uri: str) -> Any:
        if len(self._digests) >= _MAX_FILES or self._size > _MAX_BYTES_IN_ALL:
            raise SetupError(f"the spec has more than {_MAX_FILES} files or {_MAX_BYTES_IN_ALL >> 20} MiB")
        self._digests[uri] = b""
        data = self._files.read(uri)
        self._digests[uri], self._size = hashlib.sha256(data).digest(), self._size + len(data)
        try:
            return loads(data)
        except ValueError:
            return Document(self._files.label(uri), data).value


def has_changed(files: SpecFiles, digests: dict[str, bytes]) -> bool:
    """Read the files again, and say whether any differs from its digest.

    Raises a SetupError if a remote file that could be read before now can't be.
    """
    for uri, digest in digests.items():
        try:
            now = hashlib.sha256(files.read(uri)).digest()
        except SetupError:
            if digest and files.url:  # its server is in trouble, and the last known tools stay
                raise
            now = b""
        if now != digest:
            return True
    return False


def _with_whole_references(node: Any, uri: str) -> Any:
    """A copy of a document in which each `$ref` is absolute, resolved against the document's own `uri`."""
    if isinstance(node, list):
        return [_with_whole_references(inner, uri) for inner in node]
    if not isinstance(node, dict):
        return node
    copy = {key: _with_whole_references(inner, uri) for key, inner in node.items()}
    return copy | {"$ref": urljoin(uri, node["$ref"])} if isinstance(node.get("$ref"), str) else copy
