"""Parsing and formatting rules."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from classifier import Notation, NotationError

NOTATION = Notation([f"bit{number}" for number in range(32)])


@given(st.tuples(*[st.integers(0, 2**32 - 1)] * 4))
def test_format_and_parse_round_trip(words):
    rule = (words[0], words[0] & words[1], words[2], words[2] & words[3])
    assert NOTATION.parse_rule(NOTATION.format_rule(rule).upper()) == rule


@given(st.lists(st.sampled_from(["->", "!", " ", "\t", "bit1", "BIT2", "-", ">"]) | st.text(max_size=2)).map("".join))
def test_arbitrary_text_parses_or_raises_error_with_remedy(text):
    try:
        rule = NOTATION.parse_rule(text)
    except NotationError as error:
        assert any(
            remedy in str(error) for remedy in ("did you mean", "use one of", "write 'conditions", "as in", "keep one")
        )
    else:
        assert NOTATION.parse_rule(NOTATION.format_rule(rule)) == rule


def test_misspelled_bit_name_gets_suggestion():
    with pytest.raises(NotationError, match="did you mean 'hungry'"):
        Notation(["hungry", "eat"]).parse_rule("hungy -> eat")


@pytest.mark.parametrize(("names", "actual"), [(["a", "A"], r"2 \(1 distinct\)"), (["a", "b c"], "'b c'")])
def test_invalid_bit_names_are_rejected(names, actual):
    with pytest.raises(ValueError, match=f"bit names.*got {actual}"):
        Notation(names)
