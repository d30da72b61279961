import re
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmapmatrix._table.natural_order import natural_ranks, ranks_of
from mmapmatrix._table.side_columns import EMPTY_TEXT, TextColumn
from mmapmatrix._table.text_order import spelled_number

PIECES = [*"019.-+e aAbßÉ\0\1", "00", "10", "7" * 130, "E-", "SS"]


def plain_key(text):
    """The natural order as Python's own comparisons give it."""
    if (number := spelled_number(text)) is not None:
        return 0, number, text
    pieces = re.split(r"([0-9]+)", text.casefold())
    return 1, [int(piece) if at % 2 else piece for at, piece in enumerate(pieces)], text


@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=5).map("".join), max_size=30))
def test_the_keys_sort_as_the_rule_says(texts):
    in_order = sorted(set(texts), key=plain_key)
    assert ranks_of(texts).tolist() == [in_order.index(text) for text in texts]


def test_numbers_of_any_size_go_by_value():
    numbers = [f"{sign}{digits}e{power}" for sign in "-+" for digits in (1, 1.5, 19) for power in range(-300, 300, 7)]
    numbers += ["0", "1e125", "1e126", "1e-127", "1e-126", "1e999999999", "-1e999999999", str(2**64), str(2**64 + 1)]
    ranks = ranks_of(numbers)
    assert [Decimal(numbers[at]) for at in np.argsort(ranks)] == sorted(map(Decimal, numbers))


def test_a_missing_text_is_last_and_an_empty_one_is_the_first_word():
    column = TextColumn.of(["a", "gap", "10", "", "9"], EMPTY_TEXT).without(np.arange(5) == 1)
    assert natural_ranks(column).tolist() == [3, 4, 1, 2, 0]


def test_too_many_texts_are_refused(configure):
    configure(free_memory=1 << 20)
    with pytest.raises(MemoryError, match="putting 2 texts in order"):
        ranks_of(["x" * (20 << 20), "y"])
