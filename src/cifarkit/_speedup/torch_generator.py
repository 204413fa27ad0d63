"""Finds the words inside one of torch's CPU generators, for a kernel to read.

Copying them out with `get_state` would take twice as long as making an image. Nothing of ours
writes there: torch itself moves the generator on.
"""

import ctypes
import struct
from functools import cache
from typing import Any

import numpy as np
import torch

from cifarkit._batches.transforms.forked_rng import seeded_state

LOWEST, HIGHEST = 0, 2**32 - 1  # With the first word every chance is taken, and with the last none.
_WORDS = 624
_ENGINE = struct.Struct(f"=Qi?3xI{_WORDS}I")  # native/job.h has the same: seed, left, next, words.
_STATE_BYTES, STATE_WORDS = 5056, np.s_[24 : 24 + 8 * _WORDS]  # As `get_state` has them.
_MOST_OFFSET = 256


def engine_of(generator: torch.Generator) -> memoryview:
    """Returns a read-only view of the generator's live state, which keeps the generator alive.

    Raises ValueError if this torch keeps its generator in another way.
    """
    memory: Any = (ctypes.c_char * _ENGINE.size).from_address(generator._cdata + _offset())
    memory.owner = generator
    return memoryview(memory).cast("B").cast("I").toreadonly()


@cache
def _offset() -> int:
    generator, taken = torch.Generator().manual_seed(0x0123456789ABCDEF), 5
    torch.empty(taken, dtype=torch.int32, device="cpu").random_(generator=generator)
    state = generator.get_state().numpy()
    if len(state) == _STATE_BYTES:
        words = state[STATE_WORDS].view(np.uint64).tolist()
        offset = ctypes.string_at(generator._cdata, _MOST_OFFSET).find(state[:8].tobytes())
        if offset >= 0 and offset % 8 == 0:
            found = _ENGINE.unpack(ctypes.string_at(generator._cdata + offset, _ENGINE.size))
            if found[1:] == (_WORDS + 1 - taken, True, taken, *words):
                return offset
    raise ValueError("this torch has a generator of another layout")


def constant_state(word: int) -> torch.Tensor:
    """Returns a state that gives one word again and again."""
    for shift, mask in ((-18, HIGHEST), (15, 0xEFC60000), (7, 0x9D2C5680), (-11, HIGHEST)):
        tempered = word  # This undoes the four steps in which the Mersenne Twister tempers a word.
        for _ in range(4):
            word = tempered ^ (word << shift if shift > 0 else word >> -shift) & mask
    generator = torch.Generator().set_state(seeded_state(0))
    torch.empty(1).uniform_(generator=generator)  # The next word then comes with no twist.
    state = generator.get_state()
    state.numpy()[STATE_WORDS].view(np.uint64)[:] = word
    return state
