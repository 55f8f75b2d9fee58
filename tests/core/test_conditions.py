import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.core.policy.conditions import Expression, Undecidable
from tests.support.gateways import cli, rule, rules

ARGUMENTS = {"n": 5, "price": 5.5, "text": "Hé, 你好", "list": [1, 2, "a"], "map": {"a": 1}, "none": None}
PADDING = {"padding": [0] * 300}


def value_of(source, arguments=ARGUMENTS):
    return Expression(source).evaluate({"args": arguments, "user": "ann", "groups": []})


@pytest.mark.parametrize(
    "source",
    [
        "size(args.text) == 6",
        "args.text.lowerAscii().split(', ')[0] == 'hé' && strings.quote('a') == '\"a\"'",
        "args.price > 5 && args.n == 5.0 && double(args.n) > 3 && args.n in [5.0]",
        "args.list.existsOne(x, x == 1) && 'existsOne(' != 'exists_one('",
        "[1].exists(args, args == 1) && args.n == 5",
        "has(args.none) && !has(args.absent) && args.none == null",
        "args.absent > 1 || 'x' in called || user == 'ann'",
        "size(args) == 6 && args['n'] == 5 && 'map' in args",
        "args.n == 5 // it's not `args.absent`",
        "timestamp('2024-01-02T03:00:00+02:00').getHours('+02:00') == 3",
    ],
)
def test_cel_is_as_its_spec_says(source):
    assert value_of(source) is True


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("args.list.filter(x, x != 2)", [1, "a"]),
        ("args.map.map(k, [k, args.map[k]])", [["a", 1]]),
        ("args.list . map (x, x != 'a', (x + 1) * 2).filter(x, x > 4)", [6]),
        ("args.list.map(x, args.list.filter(y, y == x).size())", [1, 1, 1]),
        (r"""args.list.filter(x, !(x in [').map(', "\")", r'\d)', ''')''']))""", [1, 2, "a"]),
        ("args.list.filter(x, false)", []),
    ],
)
def test_filter_and_map_mean_the_same_however_large_the_call(source, expected):
    source = f"size(args) > 0 ? {source} : null"
    assert value_of(source) == value_of(source, ARGUMENTS | PADDING) == expected


@given(st.lists(st.integers(0, 9)), st.integers(1, 200))
def test_a_long_list_keeps_its_order(some, times):
    numbers = (some * times)[:2000]
    found = value_of("args.all.filter(x, x > 3).map(x, x * 2)", {"all": numbers})
    assert found == [number * 2 for number in numbers if number > 3]


def test_a_list_of_times_keeps_its_type():
    early = "args.slots.map(s, timestamp(s)).exists(t, t.getHours() < 8)"
    assert value_of(early, {"slots": ["2026-01-02T10:00:00Z"] * 200}) is False


def test_iterations_are_limited():
    assert value_of("args.all.filter(x, true).size()", {"all": [0] * 9600}) == 9600
    for source, size in [("args.all.all(x, true)", 10_001), ("args.all.all(x, args.all.all(y, true))", 101)]:
        with pytest.raises(Undecidable, match="10,000 iterations"):
            value_of(source, {"all": [0] * size})


@pytest.mark.parametrize("path", ["/tmp\0/../etc", {"a\0b": 1}, ["a\0"], "\ud800"])
def test_a_value_that_cel_would_misread_is_undecidable(path):
    with pytest.raises(Undecidable):
        value_of("args.path == '/tmp'", {"path": path})
    assert value_of("args.n == 5", {"path": path, "n": 5}) is True


@pytest.mark.parametrize(("source", "cause"), [("arg.n > 1", "uses `arg`"), ("1 +", "1:4: Syntax error")])
def test_what_does_not_compile_is_refused(source, cause):
    with pytest.raises(ValueError, match=cause):
        Expression(source)


@pytest.mark.parametrize(("action", "default"), [("deny", "allow"), ("allow", "deny")])
async def test_an_unknown_function_fails_check_and_its_rule_fails_closed(
    serve, shop, caplog, action, default
):
    broken = rule(action, "lookup", "true || args.order.startswith('a')")
    gateway = await serve(permissions=rules(broken, default=default))
    assert "rules[0] calls `startswith`" in caplog.text
    assert (await gateway.tool("lookup", order="a")).status == 403 and not shop.ran
    code, said = await cli("check", cwd=gateway.path.parent)
    assert code == 1 and "Error: permissions.rules[0] calls `startswith`" in said
