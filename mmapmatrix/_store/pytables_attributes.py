"""The attributes that PyTables writes into HDF5, read without unpickling.

PyTables stores a list, a dict or None as a pickle of protocol 0. Its instructions are read here as plain data: nothing
that they name is imported or called, and an object of any class only becomes a `Reference` to that class.
"""

import pickletools
from dataclasses import dataclass
from typing import Any

import numpy as np

_CONSTANTS = ("INT", "LONG", "FLOAT", "STRING", "UNICODE", "NONE")


@dataclass(frozen=True)
class Reference:
    """A class or a function that a pickle names, with the arguments that it would get."""

    name: str
    arguments: tuple[Any, ...] = ()


def attribute(item: Any, name: str) -> Any:
    """An attribute of a group or a dataset, or None if it has none. Raises ValueError for one that cannot be read."""
    import h5py

    if name not in item.attrs:
        return None
    value = item.attrs[name]
    if isinstance(value, h5py.Empty):
        return ""
    if not isinstance(value, bytes):
        return value.item() if isinstance(value, np.generic) else value
    is_ascii = item.attrs.get_id(name).get_type().get_cset() == h5py.h5t.CSET_ASCII  # texts are marked as UTF-8
    return _literal(bytes(value)) if is_ascii and value.endswith(b".") else value.decode()


def _literal(pickled: bytes) -> Any:
    stack, marks, memo = list[Any](), list[int](), dict[Any, Any]()
    for instruction, argument, _ in pickletools.genops(pickled):
        match instruction.name:
            case name if name in _CONSTANTS:
                stack.append(argument)
            case "MARK":
                marks.append(len(stack))
            case "LIST" | "TUPLE" | "DICT" as name:
                start = marks.pop()
                items = stack[start:]
                pairs = zip(items[::2], items[1::2], strict=True)
                stack[start:] = [items if name == "LIST" else tuple(items) if name == "TUPLE" else dict(pairs)]
            case "APPEND":
                stack[-2].append(stack.pop())
            case "SETITEM":
                value, key = stack.pop(), stack.pop()
                stack[-1][key] = value
            case "PUT":
                memo[argument] = stack[-1]
            case "GET":
                stack.append(memo[argument])
            case "GLOBAL":
                stack.append(Reference(str(argument).replace(" ", ".")))
            case "REDUCE":
                arguments, maker = stack.pop(), stack.pop()
                is_method = maker.name.endswith(".getattr")
                stack.append(
                    Reference(f"{arguments[0].name}.{arguments[1]}") if is_method else Reference(maker.name, arguments)
                )
            case "BUILD":
                stack.pop()
            case name if name != "STOP":
                raise ValueError(f"an attribute has the pickle instruction {name}")
    return stack.pop()
