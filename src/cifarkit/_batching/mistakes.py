"""Warns of uses of a loader that give valid batches, but hardly the ones that were meant."""

import logging
import sys
from collections.abc import Callable
from typing import Any

from cifarkit._batching.plan import Schedule

_log = logging.getLogger("cifarkit")


class Warner:
    """Gives each of one loader's warnings at most once."""

    def __init__(self) -> None:
        self._said: set[str] = set()
        self._has_transformed = False

    def once(self, message: str, *values: object) -> None:
        if message not in self._said:
            self._said.add(message)
            _log.warning(f"cifarkit: {message}", *values)

    def assigned(self, name: str) -> None:
        setting = "sampler" if name == "batch_sampler" else name
        self.once(
            f"assigning to a loader's {name} changes no batch. "
            f"Use loader = loader.replace({setting}=...)."
        )

    def check_length(self, schedule: Schedule) -> None:
        if schedule.rows and not schedule.steps:
            self.once(
                "this loader gives no batches, since drop_last=True drops all %d rows, which do "
                "not fill a batch of %d. Pass steps= to fill batches from pass after pass.",
                schedule.rows,
                schedule.global_batch_size,
            )
        elif not schedule.rows:
            self.once("this loader gives no batches, since it has no rows.")

    def rewound(self, epoch: int, next_epoch: int) -> None:
        self.once(
            "set_epoch(%d) goes back to batches that this loader has given already, since each "
            "pass is an epoch and it has reached epoch %d. To cycle a short loader inside a "
            "longer epoch, pass steps= with the number of batches that an epoch needs.",
            epoch,
            next_epoch,
        )

    def check_alone(self) -> None:
        """Warns if this process is one of several ranks. It imports no framework to find out."""
        ranks = 1
        if (group := sys.modules.get("torch.distributed")) and group.is_available():
            ranks = group.get_world_size() if group.is_initialized() else 1
        jax = sys.modules.get("jax")
        if jax and getattr(jax.distributed, "is_initialized", bool)():  # Older ones cannot tell.
            ranks = jax.process_count()
        if ranks > 1:
            self.once(
                "each of the %d ranks gets the same batches from this loader. Pass rank= and "
                "world_size=, or use cifarkit.torch.Loader. If that is meant, pass world_size=1.",
                ranks,
            )

    def transformed(self, transform: Callable[[Any], Any], images: Any) -> Any:
        """Returns `transform(images)`. It warns if the first call cuts off negative values."""
        is_first, self._has_transformed = not self._has_transformed, True
        # Reading a device's values would make the host wait.
        is_readable = (
            not isinstance(images, tuple) and str(getattr(images, "device", "cpu")) == "cpu"
        )
        if not (is_first and is_readable):
            return transform(images)
        before = _have_negatives(images)  # This comes first, as the transform may work in place.
        result = transform(images)
        is_alike = type(result) is type(images) and result.shape[:1] == images.shape[:1]
        if is_alike and (count := sum(map(bool.__gt__, before, _have_negatives(result)))):
            self.once(
                "transform= runs after normalising, and it has removed every negative value from "
                "%d of %d images. torchvision's colour transforms and policies do that, since "
                "they expect values from 0 to 1. Pass those as augment= instead.",
                count,
                len(images),
            )
        return result


def _have_negatives(images: Any) -> list[bool]:
    return (images.reshape(len(images), -1) < 0).any(1).tolist()  # type: ignore[no-any-return]
