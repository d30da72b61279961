"""Which failed requests are made again, and what is said of those that are not."""

import tarfile
import time
from collections.abc import Callable, Iterator
from http import HTTPStatus
from typing import TypeVar
from zipfile import BadZipFile

from mmapmatrix._base import tuning
from mmapmatrix._io.storage_options import options_of
from mmapmatrix._io.urls import scrubbed, without_secrets

T = TypeVar("T")

_LASTING_ERRORS = (FileNotFoundError, PermissionError, IsADirectoryError)
_LONGEST_PAUSE_SECONDS = 60
_PHRASES = {status.value: status.phrase for status in HTTPStatus}


class Refusal(OSError):
    """Another try would end the same way."""


def retrying(url: str, request: Callable[[], T], place: str = "") -> T:
    """The result of `request`, or an error in our words.

    That error is raised outside any `except`, and so has no chain: a library's errors spell out the URL's secrets.
    """
    name, pauses = without_secrets(url), list(tuning.RETRY_SECONDS)
    while True:
        try:
            return request()
        except Exception as error:  # each of fsspec's back ends has errors of its own
            lasting, reason = _judge(error)
            asked_pause = _asked_pause(error)
            if isinstance(error, TypeError) and options_of(url):
                lasting, reason = ValueError, f"{reason}; check storage_options"
        reason = scrubbed(reason if lasting is Refusal else options_of(url).scrubbed(reason), url)
        if lasting:
            raise lasting(reason if lasting is Refusal else f"cannot read {name}: {reason}")
        if not pauses:
            raise OSError(f"cannot read {name}{place}, after {len(tuning.RETRY_SECONDS) + 1} tries: {reason}")
        time.sleep(max(pauses.pop(0), asked_pause))


def _judge(error: BaseException) -> tuple[type[Exception] | None, str]:
    """The kind of error to raise, unless another try may go better; and the reason."""
    if isinstance(error, Refusal):
        return Refusal, str(error)
    if isinstance(error, BadZipFile | tarfile.ReadError) or str(error).startswith("Protocol not known"):
        return ValueError, str(error)
    if isinstance(error, ImportError):  # fsspec's message names the package for this scheme
        return ModuleNotFoundError, str(error)
    # Over HTTP, fsspec reports every failure as a missing file, with the true one as its cause.
    for cause in _causes(error):
        if isinstance(status := getattr(cause, "status", None), int) and status >= 400:
            if status in (404, 410):
                return FileNotFoundError, "it is not there"
            is_passing = status in (408, 425, 429) or status >= 500
            reason = f"the server answers {status} {_PHRASES.get(status, '')}".rstrip()
            return None if is_passing else PermissionError, reason
    if isinstance(error, FileNotFoundError) and error.__cause__ and str(error).startswith("http"):
        error = error.__cause__
    for kind in (kind for kind in _LASTING_ERRORS if isinstance(error, kind)):
        return kind, "it is not there" if kind is FileNotFoundError else str(error)
    return None, str(error) or type(error).__name__


def _asked_pause(error: BaseException) -> int:
    """The seconds in the server's Retry-After, if it sent any."""
    for cause in _causes(error):
        if (seconds := (getattr(cause, "headers", None) or {}).get("Retry-After", "")).isdecimal():
            return min(int(seconds), _LONGEST_PAUSE_SECONDS)
    return 0


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__
