"""The base of our own file objects."""

import io
import os


class SeekableStream(io.RawIOBase):
    """A subclass sets `size`, and reads from `_position` on."""

    size: int
    _position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self.size)[whence]
        if position < 0:
            raise OSError("seek before the start of the file")
        self._position = position
        return position
