"""What a CEL expression reads and calls, according to its syntax tree.

The library gives the tree only as a serialised `cel.expr.ParsedExpr`, and ships no classes for that. So the
few fields that matter here are read by their numbers, which CEL's specification fixes.
"""

import io
from collections import defaultdict

Fields = dict[int, list[bytes]]  # a protobuf message's strings and inner messages, by field number

_CONSTANT, _IDENTIFIER, _SELECTION, _CALL, _LIST, _MAP, _LOOP = range(3, 10)  # the kinds of node
_CHILDREN = {_SELECTION: (1,), _CALL: (1, 3), _LIST: (1,), _LOOP: (2, 4, 5, 6, 7)}
_STRING_VALUE = 6  # of a constant
_INDEXING = "_[_]"


class CelTree:
    def __init__(self, serialised: bytes) -> None:
        self.variables: set[str] = set()
        self.functions: set[str] = set()
        self.loop_variables: set[str] = set()
        self.arguments: set[str] = set()  # those that it names, as `args.name` or `args["name"]`
        self.reads_other_arguments = False  # it uses `args` in some other way too
        wrapped = _fields(serialised)[2][0]  # it comes within a `google.protobuf.Any`
        nodes = _fields(wrapped)[2]
        while nodes:
            nodes += self._visit(nodes.pop())

    def _visit(self, node: bytes) -> list[bytes]:
        """Note what one node says, and give its children."""
        kind, body = _kind_and_body(node)
        if (name := _argument_named_by(kind, body)) is not None:
            self.variables.add("args")
            self.arguments.add(name)
            return []
        if kind == _IDENTIFIER:
            self.variables.add(_variable(node))
            self.reads_other_arguments |= _variable(node) == "args"
        elif kind == _CALL:
            self.functions.add(body[2][0].decode())
        elif kind == _LOOP:
            self.loop_variables.add(body[1][0].decode())
        elif kind == _MAP:
            return [side for entry in map(_fields, body[2]) for side in (*entry[3], *entry[4])]
        return [child for number in _CHILDREN.get(kind, ()) for child in body[number]]


def _argument_named_by(kind: int, body: Fields) -> str | None:
    if kind == _SELECTION and _variable(body[1][0]) == "args":
        return body[2][0].decode()
    if kind == _CALL and body[2][0].decode() == _INDEXING and _variable(body[3][0]) == "args":
        index_kind, index = _kind_and_body(body[3][1])
        if index_kind == _CONSTANT and index[_STRING_VALUE]:
            return index[_STRING_VALUE][0].decode()
    return None


def _variable(node: bytes) -> str:
    """The node's name if it is a variable, and otherwise nothing."""
    kind, body = _kind_and_body(node)
    return body[1][0].decode().lstrip(".") if kind == _IDENTIFIER else ""


def _kind_and_body(node: bytes) -> tuple[int, Fields]:
    ((kind, (body,)),) = _fields(node).items()
    return kind, _fields(body)


def _fields(message: bytes) -> Fields:
    fields: Fields = defaultdict(list)
    stream = io.BytesIO(message)
    while stream.tell() < len(message):
        number, wire_type = divmod(_varint(stream), 8)
        if wire_type == 2:
            fields[number].append(stream.read(_varint(stream)))
        elif wire_type == 1:  # a double
            stream.read(8)
        else:
            _varint(stream)
    return fields


def _varint(stream: io.BytesIO) -> int:
    value = shift = 0
    while True:
        (byte,) = stream.read(1)
        value, shift = value | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            return value
