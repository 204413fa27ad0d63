"""The loader for PyTorch, which gives the same batches as tensors."""

from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

from numpy.typing import DTypeLike

try:
    import torch
except ModuleNotFoundError as error:
    error.add_note("cifarkit.torch needs PyTorch: pip install torch")
    raise

from cifarkit._batching import loader, state
from cifarkit._batching.plan import Plan, Schedule
from cifarkit._batching.tensors import Route, TensorBuilder, usable
from cifarkit._core.arguments import check_bool
from cifarkit._core.dataset import Dataset
from cifarkit._core.pixels import DTYPES, Layout, Normalize, Preset

__all__ = ["Loader"]


class Loader(loader.Loader):
    """Gives `cifarkit.Loader`'s batches as tensors. It takes the place of a `DataLoader`.

    Args:
        dtype: also "bfloat16", or a `torch.dtype`.
        rank, world_size: by default those of `torch.distributed`. They are looked up for each
            pass, so the loader may be older than the process group.
        device: where the tensors are. For an `Augment`, any but the CPU gets the dataset's bytes
            once and builds the batches itself. Other pipelines are built here and copied over.
        channels_last: (N, 3, 32, 32) in `torch.channels_last` memory format.
        transform: takes and returns tensors on that device.
    """

    _DTYPES = (*DTYPES, "bfloat16")
    _DERIVED = loader.Loader._DERIVED | {"_channels_last", "_ranks", "_tensors"}

    def __init__(
        self,
        dataset: Dataset,
        batch_size: int,
        *,
        shuffle: bool = False,
        seed: int = 0,
        augment: object = None,
        normalize: Preset | Normalize | None = None,
        layout: Layout = "NCHW",
        dtype: DTypeLike | torch.dtype = "float32",
        drop_last: bool = False,
        pad_last: bool = False,
        with_ids: bool = False,
        rank: int | None = None,
        world_size: int | None = None,
        threads: int | None = None,
        transform: Callable[[Any], Any] | None = None,
        device: str | int | torch.device | None = "cpu",
        channels_last: bool = False,
    ) -> None:
        device = usable("cpu" if device is None else device, dtype)
        self._set_up({name: value for name, value in locals().items() if name != "self"})
        self._schedule()  # Checks the ranks.

    def _set_up(self, arguments: dict[str, Any]) -> None:
        """Asks nothing of this machine's devices and ranks, so that a pickle opens anywhere."""
        layout, dtype = arguments["layout"], arguments["dtype"]
        self._channels_last = check_bool("channels_last", arguments["channels_last"])
        if self._channels_last and layout != "NCHW":
            raise ValueError(
                f"channels_last keeps the shape of layout='NCHW': leave out layout={layout!r}"
            )
        dtype = str(dtype).removeprefix("torch.") if isinstance(dtype, torch.dtype) else dtype
        form = {"layout": "NHWC" if self._channels_last else layout, "dtype": dtype}
        super()._set_up(arguments | form | {"rank": 0, "world_size": 1})
        self._arguments = arguments | {"augment": self._arguments["augment"]}
        self._ranks = arguments["rank"], arguments["world_size"]
        self._tensors = TensorBuilder(self._host, arguments["device"], self._arguments["augment"])

    @property
    def route(self) -> Route:
        """Tells where the batches are built, as `built_on` ("host" or "device") and `reason`."""
        return self._tensors.route()

    batch_sampler = None  # Lightning expects one wherever there is a `sampler`.

    @property
    def sampler(self) -> SimpleNamespace:
        """Serves only `loader.sampler.set_epoch(n)`, which Lightning and most DDP scripts call."""
        return SimpleNamespace(set_epoch=self.set_epoch)

    def _settings(self) -> state.State:
        # The memory format changes no value, so a run may resume in another.
        return super()._settings() | ({"layout": "NCHW"} if self._channels_last else {})

    def _schedule(self) -> Schedule:
        return replace(self._given, **_ranks(*self._ranks))

    def _batches(self, plan: Plan) -> Generator[loader.Batch, None, None]:
        rank, world_size = self._ranks
        if rank is None and world_size not in (None, 1) and not _has_process_group():
            raise ValueError(f"world_size={world_size} needs rank=, or a torch.distributed group")
        with closing(self._tensors.batches(plan)) as batches:
            for views, labels, ids in batches:
                if self._channels_last:
                    views = [view.permute(0, 3, 1, 2) for view in views]
                yield views, labels, ids


def _has_process_group() -> bool:
    return bool(torch.distributed.is_available() and torch.distributed.is_initialized())


def _ranks(rank: int | None, world_size: int | None) -> dict[str, Any]:
    """Fills in what was not given. `world_size=1` alone is enough to get all of the rows."""
    joined = _has_process_group()
    if world_size is None:
        world_size = torch.distributed.get_world_size() if joined else 1
    if rank is None:
        rank = torch.distributed.get_rank() if joined and world_size != 1 else 0
    return {"rank": rank, "world_size": world_size}
