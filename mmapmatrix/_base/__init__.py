"""The base layer: threads, the machine, warnings, messages and the configuration. It knows nothing of tables."""

from mmapmatrix._base.checks import at_least, require
from mmapmatrix._base.configuration import config, configured
from mmapmatrix._base.machine import require_memory, threads_for
from mmapmatrix._base.progress import progress_bar
from mmapmatrix._base.threads import Stopped, Task, TaskQueue, Turns, ordered_map
from mmapmatrix._base.types import Array, Bytes, DType, Floats, Indices, Mask, cached_property
from mmapmatrix._base.warnings import (
    MOST_OF_A_KIND,
    WarningKind,
    WarningRecord,
    WarningTotal,
    collecting_warnings,
    emit,
    merging_warnings,
    warn,
)
from mmapmatrix._base.wording import (
    byte_size,
    column_differences,
    counted,
    either,
    listed,
    not_utf8,
    printable,
    quoted,
    unknown_column,
)
