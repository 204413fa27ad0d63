"""Makes a collated batch with the kernel, and compares that with torch's own way."""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from itertools import pairwise
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch.utils.data import ConcatDataset, Subset, default_collate
from torch.utils.data._utils.fetch import _MapDatasetFetcher
from torch.utils.data._utils.pin_memory import pin_memory
from torchvision.datasets import CIFAR10

from cifarkit._batches.kernels import cpu
from cifarkit._batches.loader.memory import ArrayPool, array_at
from cifarkit._batches.transforms.forked_rng import ForkedRng, seeded_state
from cifarkit._core.arrays import Array, Int64Array
from cifarkit._speedup.core import self_check
from cifarkit._speedup.core.fallback import FallBack, require
from cifarkit._speedup.core.stats import stats
from cifarkit._speedup.dataloader.datasets import Part, locate
from cifarkit._speedup.dataloader.sources import Source, source_of
from cifarkit._speedup.native.images import to_chw
from cifarkit._speedup.native.segment import Segment
from cifarkit._speedup.native.torch_generator import TorchGenerator
from cifarkit._speedup.pipelines.patches import get_item

Batch = list[Any]  # The images and the labels, each as an array or a tensor.
Pools = dict[np.dtype[Any], ArrayPool]

_DTYPES: dict[object, np.dtype[Any]] = {torch.uint8: np.dtype("u1"), torch.float32: np.dtype("f4")}
# At most 2 of 64 images may fall back. With more, threads would queue for the GIL.
_MAX_FALLBACKS, _TRIED_IMAGES = 2, 64
_objections: WeakKeyDictionary[Segment, str] = WeakKeyDictionary()  # "" if there is none.


def new_pools() -> Pools:
    return {dtype: ArrayPool(dtype) for dtype in _DTYPES.values()}


class _Plan(NamedTuple):
    """All that is known of a batch before any RNG advances."""

    indices: Any
    parts: list[Part]
    sources: list[Source]  # One for each part.
    labels: Array


class BatchMaker:
    """Makes the batches of one worker, or those of the script's own thread.

    Args:
        dataset: the script's own, or for a worker a copy of it.
        find_source: returns the source of a CIFAR dataset inside `dataset`.
        generator: the one that the transforms draw from.
        pins: whether to write into pinned memory.
    """

    def __init__(
        self,
        dataset: Any,
        find_source: Callable[[Any], Source],
        generator: TorchGenerator,
        pools: Pools,
        *,
        pins: bool = False,
    ) -> None:
        self.dataset, self._find_source, self._generator = dataset, find_source, generator
        self._pools, self._pins = pools, pins
        self._is_worker = generator.generator is not torch.default_generator
        self._scratch = lru_cache(4)(_scratch_tensor)
        self._is_checked = self_check.checks_every_input()

    def plan(self, indices: Any) -> _Plan:
        """Returns the plan for a batch, or falls back."""
        parts, labels = locate(self.dataset, indices, self._is_worker)
        sources = [self._find_source(part.cifar) for part in parts]
        require_one_format(sources)
        return _Plan(indices, parts, sources, labels)

    def make(self, plan: _Plan) -> Batch:
        if not self._is_checked:
            return self._make(plan)
        state = self._generator.generator.get_state()
        batch = self._make(plan)
        if found := self_check.run_isolated(lambda: self._difference(plan, batch, state)):
            self_check.stop_at_difference("a batch of a DataLoader", found)
        return batch

    def make_as_worker(self, indices: Any) -> Any:
        """Returns the batch for any indices, or raises what a worker process would."""
        try:
            plan = self.plan(indices)
        except FallBack:
            return self.make_with_torch(indices)
        return self.make(plan)

    def make_with_torch(self, indices: Any) -> Any:
        batch = self._call_library(_fetcher(self.dataset), indices)
        return pin_memory(batch) if self._pins else batch

    def _make(self, plan: _Plan, *, is_counted: bool = True) -> Batch:
        layout = plan.sources[0].segment.layout
        shape, dtype = (len(plan.labels), 3, *layout.size), _DTYPES[layout.dtype]
        if self._pins:  # torch's allocator reuses this memory, once each pending copy has ended.
            images = torch.empty(shape, dtype=layout.dtype, device="cpu", pin_memory=True)
            # After `.numpy()`, the tensor could never be resized again.
            out = array_at(images.data_ptr(), shape, dtype, owner=images)
            batch = [images, torch.from_numpy(plan.labels).pin_memory()]
        else:
            batch = [out := self._pools[dtype].empty(shape), plan.labels]
        for number, start, indices in _runs(plan.parts):
            source, part = plan.sources[number], plan.parts[number]
            native = self._render(out[start : start + len(indices)], part.cifar, source, indices)
            stats.counts[source.slot] += native if is_counted else 0
        return batch

    def _render(self, out: Array, cifar: Any, source: Source, indices: Int64Array) -> int:
        """Fills `out` with images of one dataset, and returns how many of them were native."""
        generator, render = self._generator, source.segment.kernel.render_batch_with_torch_rng
        positions = indices if source.positions is None else source.positions[indices]
        streams, done, native = cpu.gains_by_streaming(), 0, 0
        while done < len(indices):
            with generator.lock:
                count, words = render(
                    out[done:], source.images, positions[done:], generator.engine, streams
                )
                if words:
                    self._scratch(words).random_(generator=generator.generator)
            done, native = done + count, native + count
            if done < len(indices):
                item = self._call_library(partial(get_item, cifar), int(indices[done]))
                out[done] = to_chw(item[0])
                done += 1
        return native

    def _call_library(self, function: Callable[[Any], Any], argument: Any) -> Any:
        """Calls torch's or torchvision's own code, and has it draw from this maker's generator."""
        if not self._is_worker:
            return function(argument)
        generator = self._generator.generator
        rng = ForkedRng(generator.get_state())
        try:
            return rng.apply([function], argument)
        finally:
            generator.set_state(rng.generator.get_state())

    def _difference(self, plan: _Plan, batch: Batch, state_before: torch.Tensor) -> str:
        """Says what differs from the batch that torch makes, or returns ""."""
        rng = ForkedRng(state_before)
        expected = rng.apply([_fetcher(self.dataset)], plan.indices)
        if type(expected) is not list or len(expected) != len(batch):
            return "the containers differ"
        for name, ours, theirs in zip(("images", "labels"), batch, expected, strict=True):
            ours = torch.as_tensor(ours)
            if (form := _form_of(ours)) != _form_of(theirs):
                return f"the {name} are {form}, not {_form_of(theirs)}"
            if ours.numpy(force=True).tobytes() != theirs.numpy().tobytes():
                return f"the {name} differ"
        is_same = torch.equal(self._generator.generator.get_state(), rng.generator.get_state())
        return "" if is_same else "the RNG states differ"


def checked_source_of(cifar: Any, *, at_once: bool) -> Source:
    """Does what `source_of` does, and self-checks whole batches before a segment's first one."""
    source = source_of(cifar, at_once=at_once)
    if (objection := _objections.get(source.segment)) is None:
        objection = self_check.run_isolated(lambda: _self_check(source, cifar.transform))
        _objections[source.segment] = objection
    require(not objection, objection)
    return source


def require_one_format(sources: list[Source]) -> None:
    formats = {source.segment.layout[:3] for source in sources}
    require(len(formats) == 1, "its datasets give images of different sizes or types")


def _self_check(source: Source, transform: Any) -> str:
    """Returns why this source's batches have to be left to torch, or ""."""
    cifar = object.__new__(CIFAR10)
    cifar.data = np.random.default_rng(0).integers(0, 256, (3, *source.images.shape[2:], 3), "u1")
    cifar.targets, cifar.transform, cifar.target_transform = [7, 8, 9], transform, None
    generator, fallbacks = TorchGenerator(torch.Generator()), 0
    for seed in range(_TRIED_IMAGES):
        generator.generator.manual_seed(seed)
        fallbacks += source.segment.apply(cifar.data[0], generator) is None
    if fallbacks > _MAX_FALLBACKS:
        return "many of its images fall back to torchvision"
    example = source._replace(images=cifar.data.transpose(0, 3, 1, 2), positions=None)
    dataset = Subset(ConcatDataset([cifar, cifar]), [5, 0, 1, 3])
    maker = BatchMaker(dataset, lambda _: example, generator, new_pools())
    generator.generator.set_state(state := seeded_state(0))
    try:
        plan = maker.plan([2, 1, 0, 3])
        found = maker._difference(plan, maker._make(plan, is_counted=False), state)
    except Exception as error:  # This version of torch has changed something that is used here.
        found = repr(error)
    return found and f"its batch differed from torch's in a self-check: {found}"


def _runs(parts: list[Part]) -> Iterator[tuple[int, int, Int64Array]]:
    """Yields (part's number, first position, indices) for each run of samples from one part."""
    if len(parts) == 1:
        yield 0, 0, parts[0].indices
        return
    numbers, indices = np.empty((2, sum(len(part.indices) for part in parts)), np.int64)
    for number, part in enumerate(parts):
        numbers[part.places], indices[part.places] = number, part.indices
    starts = np.flatnonzero(np.diff(numbers, prepend=-1)).tolist()
    for start, end in pairwise([*starts, len(indices)]):
        yield numbers[start], start, indices[start:end]


def _scratch_tensor(words: int) -> torch.Tensor:
    """Returns a tensor that takes that many words from a generator when it is filled."""
    with torch.inference_mode(False):
        return torch.empty(words, dtype=torch.int32, device="cpu")


def _fetcher(dataset: Any) -> Any:
    return _MapDatasetFetcher(dataset, True, default_collate, False).fetch


def _form_of(tensor: Any) -> tuple[object, ...]:
    return type(tensor), tensor.dtype, tuple(tensor.shape), tensor.stride()
