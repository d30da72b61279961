"""What the schema of an Arrow table says about its columns and its row labels."""

from typing import Any

from mmapmatrix.errors import FormatError


class ArrowTable:
    """`index` is pandas' index, where it has one level: a column's name, or a range that is not stored."""

    def __init__(self, name: str, schema: Any, rows: int | None) -> None:
        """`rows` is None for a stream that does not tell its length."""
        self.name = name
        self.types: dict[str, Any] = dict(zip(schema.names, schema.types, strict=True))
        if len(self.types) < len(schema.names):
            raise FormatError(f"{name} has two columns of the same name; rename one")
        self.index: str | range | None = None
        self.index_name: str | None = None
        about = schema.pandas_metadata or {}
        levels = about.get("index_columns", ())
        self.index_levels = [level for level in levels if isinstance(level, str)] if len(levels) > 1 else []
        if len(levels) == 1:
            self._find_index(levels[0], rows)
        unnamed = [each.get("field_name") for each in about.get("columns", ()) if each.get("name") is None]
        if isinstance(self.index, str) and self.index in unnamed:
            self.index_name = None

    def _find_index(self, level: Any, rows: int | None) -> None:
        if isinstance(level, str):
            if level in self.types:
                self.index, self.index_name = level, None if level == "__index_level_0__" else level
            return
        labels = range(level["start"], level["stop"], level["step"])
        if len(labels) == rows:  # a tool that drops rows may leave pandas' note as it was
            self.index, self.index_name = labels, None if level["name"] is None else str(level["name"])
