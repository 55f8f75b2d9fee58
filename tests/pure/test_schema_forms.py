"""Whatever schema a tool or a client gives, each API gets one that it takes."""

from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft7Validator, Draft202012Validator

from gateway.apis.schemas import as_a_grammar, for_a_tool
from tests.pure.test_stream_properties import places

LEAVES = st.sampled_from(
    [
        {},
        {"type": "string", "minLength": 1, "format": "phone", "pattern": r"(?=a)\w"},
        {"type": "integer", "minimum": 0, "maximum": 9},
        {"type": ["number", "null"], "exclusiveMinimum": 0},
        {"enum": ["a", 1, None]},
        {"type": "array"},
        {"type": "object"},
        {"$ref": "#/definitions/flag"},
    ]
)


def holders(inner):
    some, named = st.lists(inner, min_size=1, max_size=3), st.dictionaries(st.sampled_from("abc"), inner)
    array, mapping = {"type": st.just("array")}, {"type": st.just("object"), "properties": named}
    return st.one_of(
        st.fixed_dictionaries(array | {"items": inner}, optional={"minItems": st.integers(0, 3)}),
        st.fixed_dictionaries(array | {"items": some}, optional={"additionalItems": inner | st.booleans()}),
        st.fixed_dictionaries(mapping, optional={"additionalProperties": inner | st.booleans()}),
        st.dictionaries(st.sampled_from(["anyOf", "oneOf", "allOf"]), some, min_size=1, max_size=1),
    )


SCHEMAS = st.recursive(LEAVES, holders, max_leaves=8).map(
    lambda schema: schema | {"definitions": {"flag": {"type": "boolean"}}}
)
VALUES = st.recursive(
    st.sampled_from([None, True, 3, "a"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abc"), inner),
    max_leaves=5,
)


def nodes_of(schema):
    return [schema, *(holder[key] for holder, key in places(schema) if isinstance(holder[key], dict))]


@given(SCHEMAS)
def test_a_tools_schema_is_a_plain_object_of_draft_2020_12(schema):
    offered = for_a_tool(schema)
    Draft202012Validator.check_schema(offered)
    assert offered["type"] == "object"
    assert offered.keys().isdisjoint({"anyOf", "oneOf", "allOf", "enum", "not"})
    assert all("items" in node for node in nodes_of(offered) if node.get("type") == "array")


@given(SCHEMAS, VALUES)
def test_below_the_top_it_means_what_the_original_means(schema, value):
    original = {"type": "object", "properties": {"a": schema}, "definitions": schema["definitions"]}
    is_valid = Draft7Validator(original).is_valid({"a": value})
    assert Draft202012Validator(for_a_tool(original)).is_valid({"a": value}) == is_valid


@given(SCHEMAS)
def test_a_grammar_has_closed_objects_and_no_bounds(schema):
    if (grammar := as_a_grammar(schema)) is None:
        return
    Draft202012Validator.check_schema(grammar)
    for node in nodes_of(grammar):
        assert node.keys().isdisjoint(
            {"minimum", "maximum", "exclusiveMinimum", "minLength", "oneOf", "$ref"}
        )
        assert node.get("minItems", 0) <= 1
        assert node.get("type") != "object" or node["additionalProperties"] is False
