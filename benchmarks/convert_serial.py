"""How much of a conversion's processor time more cores could not share.

Thread clocks count the work that is done in order: the caller's thread, the turns, and the cutting of splits.
Writes through the page cache count too, as a file takes one at a time. py-spy samples who holds the GIL elsewhere.
The conversion has one thread, so that no waiting counts, and py-spy has a core to itself.
"""

import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path

from mmapmatrix._base import machine, threads
from mmapmatrix._io.output import OutputFile
from mmapmatrix._table import pieces

SAMPLES_A_SECOND = 2000
IN_ORDER_FRAMES = (
    "<module> (",
    "commit (",
    "_place (",
    "_next_item (",
    "write (mmapmatrix/_write/output_file",
)


def shares_of(run):
    """Seconds of processor time: in all, in order, and with the GIL elsewhere."""
    in_order, depth = [], threading.local()

    @contextmanager
    def clocked(sign=1):
        is_counted = threading.current_thread() is not threading.main_thread()
        is_counted &= getattr(depth, "value", 0) == (sign < 0)
        depth.value, started = getattr(depth, "value", 0) + sign, time.thread_time()
        try:
            yield
        finally:
            depth.value -= sign
            in_order.append(sign * is_counted * (time.thread_time() - started))

    take = threads.Turns.take

    @contextmanager
    def clocked_take(self, number):
        with take(self, number), clocked():
            yield

    threads.Turns.take = clocked_take
    threads._OrderedRun._next_item = clocked()(threads._OrderedRun._next_item)
    pieces._advance = clocked(-1)(pieces._advance)  # other threads would take these steps side by side
    OutputFile.write = clocked()(OutputFile.write)
    machine.usable_cores = lambda: 1
    with sampling_the_gil() as stacks:
        cpu, main = time.process_time(), time.thread_time()
        run()
        cpu, main = time.process_time() - cpu, time.thread_time() - main
    elsewhere = sum(count for stack, count in stacks.items() if not is_in_order(stack))
    return {"cpu": cpu, "in_order": main + sum(in_order), "gil": elsewhere / SAMPLES_A_SECOND}


def is_in_order(stack):
    return any(frame in stack for frame in IN_ORDER_FRAMES) and "_advance (" not in stack


@contextmanager
def sampling_the_gil():
    """Yields a dict, which gets the number of samples for each stack."""
    stacks = {}
    with tempfile.NamedTemporaryFile("r") as samples:
        options = f"--gil --idle --nonblocking --format raw --rate {SAMPLES_A_SECOND} --pid {os.getpid()}"
        command = [
            Path(sys.executable).with_name("py-spy"),
            "record",
            *options.split(),
            "--output",
            samples.name,
        ]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as spy:
            if "Sampling" not in spy.stdout.readline():
                raise RuntimeError("py-spy could not attach; it needs the right to trace its parent")
            yield stacks
            spy.send_signal(signal.SIGINT)
            spy.communicate()
        for line in samples:
            stack, _, count = line.rpartition(" ")
            stacks[stack] = int(count)
