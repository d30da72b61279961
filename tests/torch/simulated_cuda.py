"""CUDA's streams, events, pinned memory and caching allocator, simulated on the CPU with the worst timing they allow.

A stream is a queue of work. A slow one does its work only when something waits for it, and a fast one at once. Memory
on the card is filled with junk when it is allocated, and again as soon as torch's allocator could lend it to another
tensor. So a missing wait or `record_stream` gives wrong values.
"""

import contextlib
import threading
import weakref
from dataclasses import dataclass, field

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

JUNK = 0x55


class Stream:
    def __init__(self, is_slow):
        self.is_slow, self.work, self.done = is_slow, [], 0

    def add(self, work):
        self.work.append(work)
        if not self.is_slow:
            self.synchronize()

    def run_to(self, stop):
        while self.done < stop:
            work, self.work[self.done] = self.work[self.done], None
            self.done += 1
            work()

    def synchronize(self):
        self.run_to(len(self.work))

    def wait_event(self, event):
        self.add(event.reach)


class Event:
    def __init__(self, blocking=False):
        self.reach = lambda: None

    def record(self, stream):
        stop = len(stream.work)
        self.reach = lambda: stream.run_to(stop)

    def synchronize(self):
        self.reach()


@dataclass
class Block:
    memory: np.ndarray
    streams: set = field(default_factory=set)
    """The stream that allocated the block, and those that were recorded on it."""

    def free(self):
        """Fill the block with junk, once its streams have done the work that they have now."""

        def reach(stream):
            self.streams.remove(stream)
            if not self.streams:
                self.memory[:] = JUNK

        for stream in list(self.streams):
            stream.add(lambda stream=stream: reach(stream))


class SimulatedCuda(TorchFunctionMode):
    """Use it as a context, after `install`. The first stream that is made is taken for the one that copies."""

    def __init__(self, slow_copies, slow_kernels):
        super().__init__()
        self.side, self.current = Stream(slow_copies), Stream(slow_kernels)
        self.copied_bytes, self.pinned_bytes, self.threads = [], [], set()
        self.copies_done, self._blocks, self._pinned = 0, {}, {}
        self._unmade, self._slow_kernels = [self.side], slow_kernels

    @property
    def allocated_bytes(self):
        return sum(len(block.memory) for block in self._blocks.values())

    def install(self, monkeypatch):
        def noting_thread(function):
            return lambda *arguments, **options: (
                self.threads.add(threading.get_ident()) or function(*arguments, **options)
            )

        functions = {
            "is_available": lambda: True,
            "device_count": lambda: 1,
            "current_device": lambda: 0,
            "device": contextlib.nullcontext,
            "current_stream": lambda device=None: self.current,
            "stream": self._using,
            "Stream": lambda device=None: self._unmade.pop() if self._unmade else Stream(self._slow_kernels),
            "Event": Event,
        }
        for name, function in functions.items():
            monkeypatch.setattr(torch.cuda, name, noting_thread(function))
        monkeypatch.setattr(
            torch.Tensor, "record_stream", lambda tensor, stream: self._blocks[_address(tensor)].streams.add(stream)
        )

    @contextlib.contextmanager
    def _using(self, stream):
        before, self.current = self.current, stream
        try:
            yield
        finally:
            self.current = before

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, tensor = kwargs or {}, args[0] if args else None
        if function is torch.empty and kwargs.get("pin_memory"):
            return self._pin(function(*args, **kwargs | {"pin_memory": False}))
        if function is torch.Tensor.pin_memory:
            return self._pin(tensor.contiguous().clone())
        if function is torch.Tensor.is_pinned:
            return _address(tensor) in self._pinned
        if function is torch.Tensor.to and getattr(args[1], "type", None) == "cuda":
            return self._send(tensor, kwargs.get("non_blocking", False))
        if isinstance(tensor, torch.Tensor) and (block := self._blocks.get(_address(tensor))):
            if function is torch.Tensor.clone:
                start = tensor.data_ptr() - _address(tensor)
                return self._copy_of(tensor, block.memory[start : start + tensor.nbytes])
            if function is torch.Tensor.cpu:
                self.current.synchronize()
                return tensor.clone()
        return function(*args, **kwargs)

    def is_on_card(self, tensor):
        return not tensor.numel() or _address(tensor) in self._blocks

    def _pin(self, tensor):
        self.pinned_bytes.append(tensor.nbytes)
        self._pinned[_address(tensor)] = tensor  # torch never reuses pinned memory that a copy still reads
        return tensor

    def _send(self, tensor, non_blocking):
        self.copied_bytes.append(tensor.nbytes)
        sent = self._copy_of(tensor, tensor.contiguous().view(-1).view(torch.uint8).numpy())
        self.current.add(self._count_copy)
        if not (non_blocking and _address(tensor) in self._pinned):
            self.current.synchronize()
        return sent

    def _count_copy(self):
        self.copies_done += 1

    def _copy_of(self, tensor, source):
        """A new tensor on the card like `tensor`, which the current stream fills from the bytes `source`."""
        if not tensor.numel():
            return torch.empty_like(tensor)
        block = Block(np.full(len(source), JUNK, np.uint8), {self.current})
        lent = block.memory[:]
        self._blocks[lent.ctypes.data] = block
        weakref.finalize(lent, lambda: self._blocks.pop(block.memory.ctypes.data).free())
        self.current.add(lambda: np.copyto(block.memory, source))
        return torch.from_numpy(lent).view(tensor.dtype).view(tensor.shape)


def _address(tensor):
    return tensor.untyped_storage().data_ptr()
