"""An example of a store: "RAW!", the width as an int32, and then rows of float32."""

import numpy as np

from mmapmatrix._store.store import ArrayStore, Checklist


def open_file(file, key, in_order):
    width = int(file.array(4, (1,), np.dtype("<i4"))[0])
    rows = (len(file.bytes) - 8) // (4 * width)
    return ArrayStore(file.array(8, (rows, width), np.dtype("<f4")), file, "raw")


def checklist(file, key, advance):
    return Checklist(has_checksums=False)
