"""Whether the amounts of two tables can go together."""

from collections.abc import Mapping

from mmapmatrix._base import quoted


def require_same_units(units: Mapping[str, str], known: Mapping[str, str], where_known: str) -> None:
    """Refuse a column that has a unit on both sides, unless it is the same."""
    for name, unit in units.items():
        if known.get(name, unit) != unit:
            raise ValueError(
                f"{quoted(name)} is in {unit} here, but in {known[name]} in {where_known}; "
                f"bring its values to {known[name]} first, or leave the column out of both"
            )
