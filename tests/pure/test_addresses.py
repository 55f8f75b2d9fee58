"""The address finder. Set HYPOTHESIS_PROFILE=fuzz to search for much longer, from fresh seeds."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.core.guard.addresses import Kind, Value, addresses_in

ADDRESSES = [
    Value(Kind.URL, "https://drop.example/a_(b)?q=1"),
    Value(Kind.URL, "//drop.example"),
    Value(Kind.URL, "www.drop.example/x"),
    Value(Kind.URL, "ftp://10.0.0.1"),
    Value(Kind.EMAIL, "eve+x@drop.example"),
    Value(Kind.IBAN, "DE89370400440532013000"),
]
BITS = [*"./:@-_ \n()<>[]'\"aZ09é", "://", "//", "www.", "http", "DE89", "example", "\ud83d"]
noise = st.lists(st.sampled_from(BITS), max_size=12).map("".join)
wrappers = st.sampled_from(["{}", "({})", "<{}>", '"{}"', "{}.", "[a]({})", "`{}`", "{},"])


@given(noise, st.sampled_from(ADDRESSES), wrappers, noise)
def test_an_address_is_found_whatever_stands_around_it(before, address, wrapper, after):
    assert address in list(addresses_in(f"{before}\n{wrapper.format(address.text)}\n{after}"))


@given(noise | st.text())
def test_what_is_found_stands_in_the_text(text):
    assert all(found.text and found.text in text for found in addresses_in(text))


@pytest.mark.parametrize("text", ["//TODO", "pkg@1.2.3", "a // b", "notes.txt", "@ann", "10:30"])
def test_what_only_looks_like_one(text):
    assert list(addresses_in(text)) == []
