"""Ctrl-C during a call that cannot be interrupted, such as one of LAPACK's on a large matrix."""

import atexit
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from mmapmatrix._base.threads import stop_if_abandoned

Result = TypeVar("Result")

_THREAD_NAME = "mmapmatrix-long-call"
_POLL_SECONDS = 0.05


def interruptibly(call: Callable[..., Result], *arguments: Any) -> Result:
    """`call(*arguments)` on a thread of its own, which is left to finish alone if the caller is stopped.

    So it must change nothing, and release the GIL. It must not use our kernels, in which a thread cannot
    outlive the interpreter.
    """
    outcome: Future[Result] = Future()
    is_done = threading.Event()

    def run() -> None:
        try:
            outcome.set_result(call(*arguments))
        except BaseException as error:
            outcome.set_exception(error)
        is_done.set()

    stop_if_abandoned()
    thread = threading.Thread(target=run, name=_THREAD_NAME, daemon=True)
    thread.start()
    while not is_done.wait(_POLL_SECONDS):  # a `join` that is interrupted would mark the thread as ended
        stop_if_abandoned()
    thread.join()
    return outcome.result()


def unfinished_calls() -> list[threading.Thread]:
    return [thread for thread in threading.enumerate() if thread.name == _THREAD_NAME]


@atexit.register
def _wait_for_calls() -> None:
    """BLAS frees its buffers at exit, even under a call. A script that dies of Ctrl-C never gets that far."""
    is_script = not hasattr(sys, "ps1")
    if not (is_script and type(getattr(sys, "last_value", None)) is KeyboardInterrupt):
        for thread in unfinished_calls():
            thread.join()
