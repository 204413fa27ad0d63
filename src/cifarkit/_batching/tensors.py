"""Builds batches as tensors on a torch device, and chooses where their pixels are made."""

from collections.abc import Generator
from typing import NamedTuple

import torch
from torch import Tensor

from cifarkit._batching.device import DeviceBuilder, as_tensor
from cifarkit._batching.host import HostBuilder
from cifarkit._batching.plan import Plan
from cifarkit._core.rows import Array
from cifarkit._transforms.steps.augment import Augment

_HOST = "cpu"  # The one type of device whose batches the C kernel builds.


class Route(NamedTuple):
    """Tells where a loader builds its batches, which is "host" or "device", and why."""

    built_on: str
    reason: str


def usable(name: str | int | torch.device, dtype: object) -> torch.device:
    """Returns the device, or raises ValueError if this machine cannot put that dtype on it."""
    try:
        device = torch.device(name)
    except (RuntimeError, TypeError):
        raise ValueError(f"device must be such as 'cpu' or 'cuda:0', not {name!r}") from None
    # Counting, unlike using, does not start CUDA, so the process can still fork.
    if device.type == "cuda" and (device.index or 0) >= (count := torch.cuda.device_count()):
        raise ValueError(f"device must be 'cpu' or one of the {count} GPUs here, not {name!r}")
    return device


class TensorBuilder:
    """Asks nothing of the device until the first batch: by then a trainer has chosen its GPU."""

    def __init__(self, host: HostBuilder, device: torch.device, augment: object) -> None:
        self._host, self._device, self._augment = host, device, augment
        self._on_device: DeviceBuilder | None = None

    def route(self) -> Route:
        if self._device.type == _HOST:
            return Route("host", "the device is the CPU")
        if isinstance(self._augment, Augment):
            return Route("device", "an Augment needs only indexing")
        return Route("host", "only an Augment runs on a device")

    def batches(self, plan: Plan) -> Generator[tuple[list[Tensor], Tensor, Tensor], None, None]:
        """Yields the list of views, the labels and the ids of each of the plan's steps."""
        if self._device.type != _HOST and isinstance(self._augment, Augment):
            if self._on_device is None:
                dataset, (view,) = self._host.drawer.dataset, self._host.drawer.program.views
                self._on_device = DeviceBuilder(dataset, self._augment, view, self._device)
            yield from self._on_device.batches(plan)
            return
        for views, labels, ids in self._host.batches(plan):
            yield [*map(self._placed, views)], self._placed(labels), self._placed(ids)

    def _placed(self, array: Array) -> Tensor:
        return as_tensor(array) if self._device.type == _HOST else as_tensor(array).to(self._device)
