"""Keys for the keyed permutations and choices."""

import operator


def derive_key(purpose: str, *numbers: int) -> int:
    """64 bits that are unrelated for any other arguments, as `seed + epoch` would not be."""
    import hashlib  # late, to keep `import mmapmatrix` quick

    text = " ".join([purpose, *(str(int(operator.index(number))) for number in numbers)])
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8], "little")
