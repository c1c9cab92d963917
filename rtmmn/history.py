"""The latest rows of an endless array, addressed by their number."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


class History:
    """Keeps at least the last `length` rows, always in one piece."""

    def __init__(self, length: int, shape: tuple[int, ...] = (), dtype: DTypeLike = float) -> None:
        self._length = length
        self._rows = np.empty((2 * length, *shape), dtype)
        self._base = self.stop = 0  # the numbers of the buffer's first row, and of the next

    @property
    def start(self) -> int:
        return max(0, self.stop - self._length)

    def append(self, rows: NDArray[Any]) -> None:
        """Add up to `length` rows."""
        if self.stop + len(rows) - self._base > len(self._rows):
            self._rows[: self.stop - self.start] = self.between(self.start, self.stop)
            self._base = self.start
        self.stop += len(rows)
        self.between(self.stop - len(rows), self.stop)[:] = rows

    def between(self, start: int, stop: int) -> NDArray[Any]:
        """A view, valid until the next `append`."""
        return self._rows[start - self._base : stop - self._base]
