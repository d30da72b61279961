"""What a user gives fsspec to reach a source. It travels with each URL, and is never shown or stored."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

_SHORTEST_SECRET = 4


class StorageOptions(dict[str, Any]):
    def __repr__(self) -> str:
        return "storage_options"  # Dask logs the arguments of a task that fails

    @classmethod
    def of(cls, given: Any) -> "StorageOptions":
        if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
            raise TypeError(f"storage_options is a dict of fsspec's options, not {type(given).__name__}")
        return cls(given)

    def by_scheme(self, schemes: list[str], known: Collection[str]) -> dict[str, dict[str, Any]]:
        """For the `schemes` of a chain. An option that is not under a `known` scheme's name is for the last.

        So the same options serve a whole chain, and the shorter ones by which its files are listed.
        """
        named = {name: it for name, it in self.items() if name in known and isinstance(it, Mapping)}
        results = {scheme: dict(named.get(scheme, {})) for scheme in schemes}
        results[schemes[-1]] |= {name: value for name, value in self.items() if name not in named}
        return results

    def scrubbed(self, text: str) -> str:
        """A library's message, without any of our texts. There is no telling which of them are secret."""
        secrets = {part for whole in _texts_in(self) for part in (whole, *whole.split()[1:])}
        for secret in sorted(secrets, key=len, reverse=True):
            if len(secret) >= _SHORTEST_SECRET:
                text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", "...", text)
        return text


class ReachedPath(str):
    """A path or URL, with what it takes to reach it."""

    storage_options = StorageOptions()


def reached_with(path: str, options: StorageOptions | None) -> str:
    if not options:
        return path
    result = ReachedPath(path)
    result.storage_options = options
    return result


def options_of(path: str) -> StorageOptions:
    return path.storage_options if isinstance(path, ReachedPath) else ReachedPath.storage_options


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str | bytes):
        yield value if isinstance(value, str) else repr(value)[2:-1]
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _texts_in(item)
