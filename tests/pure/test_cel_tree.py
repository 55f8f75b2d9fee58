"""What is read from a condition's syntax tree."""

import pytest

from gateway.core.policy.conditions import Expression


@pytest.mark.parametrize(
    ("source", "arguments"),
    [
        ("args.a > 1.5 && args['b c'] == ''", {"a", "b c"}),
        ("has(args.a) && {'k': [args.b]}.k.exists(x, x == args . c)", {"a", "b", "c"}),
        ("'args.a' == user // args.b", set()),
        ("args.size() > 0 || args[user] == 1", set()),
    ],
)
def test_the_arguments_that_it_names(source, arguments):
    assert Expression(source).arguments == arguments


def test_a_field_is_not_taken_for_the_variable_of_the_same_name():
    assert not Expression("args.called").uses("called")


def test_a_condition_that_reads_the_arguments_as_a_whole_gets_them_all():
    assert Expression("args.a == 1 && args.size() == 2").evaluate({"args": {"a": 1, "b": 2}}) is True
