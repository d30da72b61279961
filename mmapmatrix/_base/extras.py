"""Optional dependencies."""

import importlib
from types import ModuleType


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, or say how to install the extra that brings it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if error.name is None or not f"{module}.".startswith(f"{error.name}."):
            raise
        raise ModuleNotFoundError(
            f"this needs {error.name}, which comes with mmapmatrix's {extra!r} extra: "
            f'run pip install ".[{extra}]" in the mmapmatrix folder, or pip install {error.name}',
            name=error.name,
        ) from None
