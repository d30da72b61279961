"""Joining the stretches of a file of text, which tasks convert without knowing what comes before.

A task guesses its first record as a thread does (see `_text/pieces.py`), and counts lines from there. Its part
stands if the guess was right and nothing went wrong. Otherwise it runs again from where the stretch before really
ended, with the lines and categories up to there, and so gives the rows or the error that one machine would.
"""

from dataclasses import replace

from mmapmatrix._base import DType, Notice, Total, collecting_notices
from mmapmatrix._convert.source import Request
from mmapmatrix._io.files import FileIdentity, changed_while_read
from mmapmatrix._table.categories import code_limit
from mmapmatrix._text.reading import FileRecord, Reached, tell_totals


class Seams:
    """It is shown the parts in order."""

    def __init__(self, dtype: DType) -> None:
        self._most_codes = code_limit(dtype)
        self._categories: dict[str, dict[str, None]] = {}
        self._so_far: FileRecord | None = None

    def fits(self, reached: Reached | None) -> bool:
        """Whether a stretch that was guessed goes on from the one before."""
        assert reached
        assert self._so_far
        if reached.first_offset != self._so_far.offset or self._so_far.counts.bare_rows:
            return False
        for name, texts in reached.categories.items():
            known = self._categories.get(name, {})
            if len(known) + sum(text not in known for text in texts) > self._most_codes:
                return False
        return True

    def known(self, request: Request) -> Request:
        """The request with nothing left to guess."""
        assert request.stretch
        categories = {name: tuple(texts) for name, texts in self._categories.items()}
        return replace(request, stretch=replace(request.stretch, after=self._so_far, categories=categories))

    def accept(self, request: Request, reached: Reached | None) -> list[Notice | Total]:
        """Gives the notices about a file as a whole, after its last stretch."""
        if reached is None:
            return []
        for name, texts in reached.categories.items():
            self._categories.setdefault(name, {}).update(dict.fromkeys(texts))
        if not (stretch := request.stretch):
            return []
        record, before = reached.record, self._so_far
        if stretch.start and before:
            if FileIdentity(*record.identity or ()) != FileIdentity(*before.identity or ()):
                raise changed_while_read(record.name)
            if stretch.is_guessed:
                record = replace(record, counts=before.counts.followed_by(record.counts))
        self._so_far = record
        with collecting_notices() as notices:
            if stretch.stop is None:
                record.require_stated_rows()
                tell_totals([record], request.decided)
        return notices
