"""Lets the kernel take its random numbers from one of torch's CPU generators.

The generator is a Mersenne Twister, which gives 32-bit words. The kernel reads ahead in its live
state, because `get_state` takes twice as long as making an image. Afterwards torch itself draws
and discards as many words. Unlike writing a state back, that cannot undo another thread's draws.
"""

import ctypes
import os
import struct
import threading
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import torch

from cifarkit._batches.transforms.forked_rng import seeded_state
from cifarkit._speedup.core.fallback import FallBack

# With the lowest word every transform with a probability is applied, and with the highest none is.
LOWEST_WORD, HIGHEST_WORD = 0, 2**32 - 1

_WORDS = 624
_ENGINE = struct.Struct(f"=Qi?3xI{_WORDS}I")  # seed, left, seeded, next, words: see native/job.h.
_STATE_BYTES, STATE_WORDS = 5056, np.s_[24 : 24 + 8 * _WORDS]  # The layout of `get_state()`.
_MAX_ENGINE_OFFSET = 256


class TorchGenerator:
    """A torch generator as the kernel uses it. Creating one falls back on an unknown torch.

    Attributes:
        engine: a read-only view of the live state, for the kernel.
        discard: `discard[n]()` advances the generator by n words.
        lock: is held from reading to discarding, so that two threads never read the same words.
    """

    __slots__ = ("discard", "engine", "generator", "lock")

    def __init__(self, generator: torch.Generator) -> None:
        self.generator = generator
        self.engine = engine_of(generator)
        self.discard = _Discarders(generator)
        self.renew_lock()

    def renew_lock(self) -> None:
        self.lock: Any = threading.RLock()


@cache
def default_generator() -> TorchGenerator:
    """Returns the generator that torchvision draws from."""
    generator = TorchGenerator(torch.default_generator)
    if hasattr(os, "register_at_fork"):  # Another thread may hold the lock during a fork.
        os.register_at_fork(after_in_child=generator.renew_lock)
    return generator


class _Discarders(dict[int, Callable[[], object]]):
    def __init__(self, generator: torch.Generator) -> None:
        self._generator = generator

    def __missing__(self, count: int) -> Callable[[], object]:
        with torch.inference_mode(False):
            draw = torch.empty(count, dtype=torch.int32).random_
        is_default = self._generator is torch.default_generator  # Naming it takes extra time.
        self[count] = draw if is_default else partial(draw, generator=self._generator)
        return self[count]


def engine_of(generator: torch.Generator) -> memoryview:
    """Returns a read-only view of the generator's live state, which keeps the generator alive."""
    address = generator._cdata + _find_engine_offset()
    memory: Any = (ctypes.c_char * _ENGINE.size).from_address(address)
    memory.owner = generator
    return memoryview(memory).cast("B").cast("I").toreadonly()


@cache
def _find_engine_offset() -> int:
    """Finds the state inside torch's C++ object by a known seed, and checks each of its fields."""
    generator, drawn = torch.Generator().manual_seed(0x0123456789ABCDEF), 5
    torch.empty(drawn, dtype=torch.int32, device="cpu").random_(generator=generator)
    state = generator.get_state().numpy()
    if len(state) == _STATE_BYTES:
        words = state[STATE_WORDS].view(np.uint64).tolist()
        offset = ctypes.string_at(generator._cdata, _MAX_ENGINE_OFFSET).find(state[:8].tobytes())
        if offset >= 0 and offset % 8 == 0:
            found = _ENGINE.unpack(ctypes.string_at(generator._cdata + offset, _ENGINE.size))
            if found[1:] == (_WORDS + 1 - drawn, True, drawn, *words):
                return offset
    raise FallBack("this torch stores its RNG in a way that cifarkit does not know")


@cache
def constant_state(word: int) -> torch.Tensor:
    """Returns a generator state that gives the same word again and again."""
    # The Mersenne Twister scrambles ("tempers") each stored word in four steps. This undoes them.
    for shift, mask in ((-18, 2**32 - 1), (15, 0xEFC60000), (7, 0x9D2C5680), (-11, 2**32 - 1)):
        tempered = word
        for _ in range(4):
            word = tempered ^ (word << shift if shift > 0 else word >> -shift) & mask
    generator = torch.Generator().set_state(seeded_state(0))
    torch.empty(1).uniform_(generator=generator)  # The first draw replaces all the stored words.
    state = generator.get_state()
    state.numpy()[STATE_WORDS].view(np.uint64)[:] = word
    return state
