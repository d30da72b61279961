"""Every test that docs/guarantees.md names is there."""

import re
from pathlib import Path

TESTS = Path(__file__).parent


def test_the_named_tests_exist():
    named = re.findall(r"`([\w/]+\.py)::(\w+)`", (TESTS.parent / "docs" / "guarantees.md").read_text())
    assert named
    assert [test for file, test in named if f"\ndef {test}(" not in (TESTS / file).read_text()] == []
