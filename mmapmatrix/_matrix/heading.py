"""What stands above a summary, a profile and the browser."""

from mmapmatrix._display.summary import Heading
from mmapmatrix._matrix.view import View


def heading_of(view: View) -> Heading:
    store = view.store
    disk_bytes = sum(file.size for file in store.files)
    return Heading(view.shape, view.dtype, store.shape, tuple(view.paths), store.format, disk_bytes)
