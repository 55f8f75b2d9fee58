"""What in a call must be vouched for."""

import re
from collections import deque
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from gateway.core.guard.addresses import Kind, Value, addresses_in, as_a_value
from gateway.core.guard.vouching import leaves_of
from gateway.core.jsontext import Json

_NAMES_A_URL = re.compile(r"(?:^|[_-])(?i:url|uri|link|href)s?$|[a-z](?:Url|URL|Uri|URI|Link|Href)s?$")
_URL_FORMATS = ("url", "uri", "iri", "uri-reference", "iri-reference")


class SchemaFacts(NamedTuple):
    """What a tool's schema says, anywhere within it. None of this is the model's own text."""

    names: frozenset[str]  # of properties
    url_names: frozenset[str]  # of those whose `format` is a URL's
    constants: frozenset[str]  # defaults, and the values of enums


class Claims(NamedTuple):
    addresses: list[Value]
    targets: list[Value] | None  # None: its tool has none, or the call gives none
    own_texts: set[str]  # all that the model wrote, apart from the schema's own words


def facts_of(schema: Json) -> SchemaFacts:
    names, url_names, constants = set[str](), set[str](), set[str]()
    nodes: list[tuple[str, Any]] = [("", schema)]
    while nodes:
        name, node = nodes.pop()
        if isinstance(node, list):
            nodes += ((name, item) for item in node)
        elif isinstance(node, dict):
            if node.get("format") in _URL_FORMATS:
                url_names.add(name)
            constants.update(leaves_of([node.get(word) for word in ("default", "const", "enum")]))
            properties = node["properties"] if isinstance(node.get("properties"), dict) else {}
            names.update(properties)
            nodes += properties.items()
            nodes += ((name, inner) for word, inner in node.items() if word != "properties")
    return SchemaFacts(frozenset(names), frozenset(url_names), frozenset(constants))


def claims_of(
    arguments: Json,
    schema: SchemaFacts,
    *,
    only_reads: bool,
    targets: Collection[str],
    bound: Collection[str],
) -> Claims:
    """The `bound` arguments are the operator's, and need nobody to vouch for them."""
    chosen = {name: value for name, value in arguments.items() if name not in bound}
    addresses: dict[Value, None] = {}
    own_texts = set()
    for name, text in _texts_in(chosen, schema):
        if text in schema.constants:
            continue
        own_texts.add(text)
        is_a_url = name in schema.url_names or _NAMES_A_URL.search(name)
        if is_a_url:
            addresses[Value(Kind.URL, text)] = None
        if not is_a_url or len(text.split()) > 1:
            addresses |= {
                found: None for found in addresses_in(text) if found.kind is Kind.URL or not only_reads
            }
    aimed_at = leaves_of([chosen.get(name) for name in targets])
    if not aimed_at and not any(name in bound for name in targets):
        return Claims(list(addresses), None, own_texts)
    by_text = {address.text: address for address in addresses}
    return Claims(list(addresses), [by_text.get(text) or as_a_value(text) for text in aimed_at], own_texts)


def _texts_in(arguments: Json, schema: SchemaFacts) -> Iterator[tuple[str, str]]:
    """Each text, with the name of the field that holds it. A key that the schema lacks is a text too."""
    nodes: deque[tuple[str, Any]] = deque([("", arguments)])
    while nodes:
        name, node = nodes.popleft()
        if isinstance(node, dict):
            nodes += (("", key) for key in node if key not in schema.names)
            nodes += node.items()
        elif isinstance(node, list):
            nodes += ((name, item) for item in node)
        elif isinstance(node, str) and node.strip():
            yield name, node.strip()
