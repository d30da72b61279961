"""Keys for seeded permutations and draws, and the digests that tell orders apart."""

import operator

import numpy as np
from numpy.typing import NDArray

from mmapmatrix._base import Array, Indices
from mmapmatrix._native.kernels import Permutation


def derive_key(purpose: str, *numbers: int) -> int:
    """A 64-bit key that is unrelated to that of any other arguments, as `seed + epoch` would not be."""
    import hashlib  # late, to keep `import mmapmatrix` quick

    text = " ".join([purpose, *(str(int(operator.index(number))) for number in numbers)])
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8], "little")


def keyed(key: int, positions: Indices) -> NDArray[np.uint64]:
    """Pseudorandom bits for each position, by SplitMix64 (Steele, Lea and Flood, 2014), as in `rows/keyed.hpp`."""
    bits = (positions + 1).view(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(key % 2**64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    bits ^= bits >> np.uint64(31)
    return bits


def digest_of(values: Array, dtype: str = "<i8") -> str:
    """A digest of an array for a fingerprint, which is the same on every machine and in every release."""
    import hashlib

    return hashlib.sha256(np.ascontiguousarray(values, dtype).reshape(-1).data).hexdigest()


def permuted(permutation: Permutation, start: int, stop: int) -> Indices:
    values = np.empty(stop - start, np.int64)
    permutation.fill(start, values)
    return values
