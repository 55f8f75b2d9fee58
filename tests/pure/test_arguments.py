import functools
import json

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.core.errors import ToolFailure
from gateway.core.jsontext import dumps, loads
from gateway.core.schemas.arguments import normalise, parse, replayable
from gateway.core.schemas.compiled import Schema
from tests.support.servers import shape

BIG = 123456789012345678901234567890
ORDER = shape(
    "id",
    id="integer",
    note="string",
    clear={"type": ["string", "null"]},
    rush="boolean",
    unit={"enum": ["kg", "lb"], "default": "kg"},
    careless={"type": "string", "default": None},
    lines={"type": "array", "items": {"$ref": "#/$defs/Line"}},
    limit={"anyOf": [{"type": "number"}, {"type": "null"}]},
) | {"$defs": {"Line": shape(sku="string", count={"type": "integer", "default": 1})}}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("", {}),
        (" null ", {}),
        ('```json\n{"a": 1}\n```', {"a": 1}),
        (json.dumps('{"a": 1}'), {"a": 1}),
        (f'{{"a": {BIG}}}', {"a": BIG}),
        ('{"a": "\\ud83d\\ude00"}', {"a": "😀"}),
    ],
)
def test_arguments_with_one_reading(text, value):
    assert parse(text) == json.loads(replayable(text)) == value


@pytest.mark.parametrize(
    "text",
    [
        '{"a": 1',
        "{'a': 1}",
        '{"a":1}{"a":2}',
        '{"a":1,"a":2}',
        "[1]",
        '{"a":NaN}',
        '{"a":1e999}',
        '{"a":"\\ud83d"}',
        "[" * 9999,
        pytest.param(f'{{"a":{10**1000}}}', id="1001 digits"),
    ],
)
def test_nothing_is_guessed(text):
    with pytest.raises(ToolFailure, match="JSON"):
        parse(text)
    assert replayable(text) == "{}"


@pytest.mark.parametrize(
    ("given_", "value"),
    [
        ({"id": str(BIG), "rush": "true"}, {"id": BIG, "rush": True}),
        ({"id": 1, "note": None, "clear": None, "unit": None}, {"id": 1, "clear": None}),
        ({"id": 1, "note": "5", "limit": "2.5"}, {"id": 1, "note": "5", "limit": 2.5}),
        ({"id": 1, "lines": '[{"count": "2"}, {}]'}, {"id": 1, "lines": [{"count": 2}, {"count": 1}]}),
    ],
)
def test_normalising(given_, value):
    assert normalise(given_, Schema(ORDER)).value == value | {"unit": "kg"}


@pytest.mark.parametrize(
    ("given_", "mentions"),
    [
        ({"id": "1.5"}, ["id"]),
        ({"id": " 1"}, ["id"]),
        ({"id": None}, ["id"]),
        ({"id": 1, "rush": "yes", "unit": "st"}, ["rush", "unit"]),
        ({"id": 1, "ID": 2}, ["ID"]),
        ({"id": 1, "lines": [{"SKU": "a"}]}, ["lines.0.SKU"]),
    ],
)
def test_each_broken_field_is_named(given_, mentions):
    with pytest.raises(ToolFailure) as caught:
        normalise(given_, Schema(ORDER))
    assert all(mention in caught.value.message for mention in mentions)


def test_a_schema_is_read_by_its_own_draft():
    old = {"$schema": "http://json-schema.org/draft-04/schema#", "maximum": 5, "exclusiveMaximum": True}
    assert Schema(old).problems(5) and not Schema(old).problems(4)


def test_only_the_first_faults_are_named():
    problems = Schema({"items": {"type": "integer"}}).problems(["a"] * 500)
    assert len(problems) == 21 and problems[19].startswith("`19`") and problems[20] == "and more"


def test_a_filter_of_any_depth_is_mended_or_refused():
    below = {"type": "array", "items": {"$ref": "#/$defs/node"}}
    groups = [shape("op", "of", op={"const": op}, of=below) for op in ("and", "or", "not")]
    schema = Schema(shape(all=below) | {"$defs": {"node": {"anyOf": [*groups, shape("age", age="integer")]}}})

    def nested(age):
        return {"all": functools.reduce(lambda of, _: [{"op": "not", "of": of}], range(60), [{"age": age}])}

    assert normalise(nested("5"), schema).value == nested(5)
    with pytest.raises(ToolFailure, match="not valid under any"):
        normalise(nested("five"), schema)


@pytest.mark.parametrize(
    ("items", "are_unique"),
    [
        ([1, 1.0], False),
        ([{"a": 1, "b": [2.0]}, {"b": [2], "a": 1}], False),
        ([1, True, "1", [1]], True),
        ([BIG, BIG + 1], True),
    ],
)
def test_unique_items_are_compared_as_json_values(items, are_unique):
    assert Schema({"uniqueItems": True}).accepts(items) == are_unique


def test_arguments_with_too_many_values_are_refused():
    assert normalise(parse(json.dumps({"a": [0] * 199_000})), Schema(shape())).value
    with pytest.raises(ToolFailure, match="200,000"):
        normalise(parse(json.dumps({"a": [0] * 200_001})), Schema(shape()))


@pytest.mark.parametrize("pattern", ["^(a+)+$", "^(?=(a+)+$)(a|aa)+\\1$"])
def test_a_hostile_pattern_still_gives_an_answer(pattern):
    assert Schema({"pattern": pattern}).problems("a" * 200 + "!")


scalars = (
    st.none()
    | st.booleans()
    | st.integers(-(2**70), 2**70)
    | st.sampled_from([0.5, 2.0])
    | st.text("ab1", max_size=3)
)
keys = st.sampled_from("abc")
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner), max_leaves=6
)
leaves = st.fixed_dictionaries(
    {},
    optional={
        "type": st.sampled_from(["string", "integer", "number", "boolean", "null", "array", "object"]),
        "enum": st.lists(scalars, min_size=1, max_size=3),
        "minimum": st.integers(-2, 2**66),
        "maxLength": st.integers(0, 2),
        "pattern": st.sampled_from(["^a", "[0-9]+"]),
        "required": st.lists(keys, unique=True),
        "format": st.just("email"),
    },
)
schemas = st.recursive(
    leaves,
    lambda inner: st.one_of(
        st.fixed_dictionaries(
            {"properties": st.dictionaries(keys, inner), "additionalProperties": st.booleans()}
        ),
        st.dictionaries(st.sampled_from(["items", "not"]), inner),
        st.dictionaries(
            st.sampled_from(["anyOf", "oneOf", "allOf"]), st.lists(inner, min_size=1, max_size=2)
        ),
    ),
    max_leaves=4,
)


@given(schemas, st.lists(values, max_size=5))
def test_the_two_validators_agree(schema, samples):
    fast, reference = Schema(schema), jsonschema.Draft202012Validator(schema)
    assert [not fast.problems(one) for one in samples] == [reference.is_valid(one) for one in samples]


@given(schemas, st.dictionaries(keys, values))
def test_whatever_is_let_through_is_valid(schema, arguments):
    reference = jsonschema.Draft202012Validator(schema)
    was_valid, before = reference.is_valid(arguments), dumps(arguments)
    try:
        after = normalise(arguments, Schema(schema)).value
    except ToolFailure:
        assert not was_valid
    else:
        assert reference.is_valid(after) and (dumps(after) == before or not was_valid)


@given(values | st.just({"half": "\ud83d"}))
def test_json_loses_nothing(value):
    assert loads(dumps(value)) == value
