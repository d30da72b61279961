"""The names of the files that stand beside a matrix."""

import os


def meta_path(path: str) -> str:
    return f"{path}.meta"


def workspace_path(path: str) -> str:
    return f"{path}.partial"


def pending_meta_path(path: str, inode: int) -> str:
    """Where the .meta of the data file with this inode waits, until that file is in place.

    Two renames are not atomic, so readers look here first.
    """
    return os.path.join(workspace_path(path), f"meta-{inode}")
