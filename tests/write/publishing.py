"""A writer to kill, as a script: it forks one for each request, so that Python starts only once.

Each line of input is `[out, version, kill_at]`. The writer dies before its `kill_at`-th change to
the disk, or, if that is a float, after that many seconds. The answer is 'killed' or 'finished'.
"""

import itertools
import json
import os
import signal
import sys
import time

import h5py  # noqa: F401  (loaded before the fork)
import numpy as np

import mmapmatrix as mm

STEPS = ("mkdir", "open", "pwrite", "ftruncate", "fsync", "replace", "unlink", "rmdir")


def values_of(version):
    """Versions differ in one cell that a .meta's sampled checksum does not cover, the hardest case."""
    values = np.zeros((30_000, 3), np.float32)
    values[1000] = version
    return values


def write_version(out, version):
    with mm.create(out, columns=[f"{name}{version}" for name in "abc"], overwrite=True) as writer:
        writer.append(values_of(version))


def die_at_step(kill_at):
    steps = itertools.count()

    def guarded(function):
        def step(*arguments, **options):
            if next(steps) == kill_at:
                os.kill(os.getpid(), signal.SIGKILL)
            return function(*arguments, **options)

        return step

    for name in STEPS:
        setattr(os, name, guarded(getattr(os, name)))


def main():
    for line in sys.stdin:
        out, version, kill_at = json.loads(line)
        child = os.fork()
        if not child:
            if isinstance(kill_at, int):
                die_at_step(kill_at)
            write_version(out, version)
            os._exit(0)
        if isinstance(kill_at, float):
            time.sleep(kill_at)
            os.kill(child, signal.SIGKILL)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        print({0: "finished", -signal.SIGKILL: "killed"}.get(status, status), flush=True)


if __name__ == "__main__":
    main()
