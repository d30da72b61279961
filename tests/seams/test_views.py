"""Views of views, on every layout, against pandas."""

from tests.seams.meters import assert_same_table, sorted_readings


def test_every_layout_holds_the_same_table(stored):
    assert_same_table(stored, sorted_readings())
