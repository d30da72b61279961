"""The C++ extension, `kernels`: the hot loops, which hold no policy and release the GIL."""

import importlib

try:
    importlib.import_module(f"{__name__}.kernels")
except ModuleNotFoundError:
    # Python looks in the current folder first, so in a clone it finds the sources and not what pip built of them.
    raise ImportError(
        f"the kernels in {__path__[0]} are not compiled; after pip install, start Python outside the clone, "
        "or install with pip install --editable ."
    ) from None
