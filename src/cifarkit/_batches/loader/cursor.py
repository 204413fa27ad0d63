"""Keeps a loader's position: which batch it gave last, and where its next loop will start."""

import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from cifarkit._batches.loader.plan import Schedule
from cifarkit._batches.loader.state import Position

_START = Position(0, 0)


class LoopToken:
    """Belongs to the iterator of one loop, so a weak reference to it shows when that is dropped."""


@dataclass
class Cursor:
    """A loader's position. Each method is one of these transitions:

    | event                   | `given`            | `next_loop`         | `loaded`              |
    |-------------------------|--------------------|---------------------|-----------------------|
    | a loop starts           | `next_loop`        | the next epoch      | stays                 |
    | a batch is given        | after that batch   | stays               | cleared by the last   |
    | a loop ends             | `next_loop`        | stays               | cleared               |
    | `set_epoch(n)`          | as `next_loop`     | `loaded`, or (n, 0) | cleared unless in n   |
    | `load_state_dict`       | the state's        | the state's         | the state's           |

    Attributes:
        given: the position after the latest batch that the user has had.
        next_loop: where the next loop starts.
        loaded: a loaded state's position, until the rest of its epoch has been given. So a peek at
            a batch, followed by `set_epoch`, does not lose the step.
        chosen_epoch: the argument of the latest `set_epoch`.
        current_epoch: the epoch that was last started or chosen, which `len` describes.
    """

    given: Position = _START
    next_loop: Position = _START
    loaded: Position | None = None
    chosen_epoch: int | None = None
    current_epoch: int = 0

    def __post_init__(self) -> None:
        self._loop_at_last_batch: weakref.ref[LoopToken] | None = None

    @property
    def reached(self) -> Position:
        """Returns the position to save.

        A loop that was dropped after its last batch has ended, as that over the second loader in a
        `zip` is. No code may run when an iterator is dropped, so this finds out afterwards.
        """
        loop = self._loop_at_last_batch
        return self.next_loop if loop is not None and loop() is None else self.given

    def start_loop(self, global_batch_size: int) -> LoopToken:
        epoch, step, _ = self.next_loop
        self._move_to(Position(epoch, step, global_batch_size))
        self.current_epoch, self.next_loop = epoch, Position(epoch + 1, 0, global_batch_size)
        return LoopToken()

    def give_batch(self, position: Position, steps: range, loop: LoopToken) -> None:
        """Records that the user gets the batch before `position`, in a loop over these steps."""
        self._move_to(position)
        if position.step == steps.stop:
            self._loop_at_last_batch = weakref.ref(loop)
            if len(steps) > 1:  # A loop of one batch may be only a peek at a sample.
                self.loaded = None

    def end_loop(self, steps: range) -> None:
        self._move_to(self.next_loop)
        # An empty loop before any `set_epoch` may be only a peek at a sample.
        if steps or self.chosen_epoch is not None:
            self.loaded = None

    def set_epoch(self, epoch: int) -> None:
        if self.loaded and self.loaded.epoch != epoch:
            self.loaded = None
        self.next_loop = self.loaded or Position(epoch, 0)
        self._move_to(self.next_loop)
        self.chosen_epoch = self.current_epoch = epoch

    def load(self, position: Position) -> None:
        self._move_to(position)
        self.next_loop = self.loaded = position
        self.chosen_epoch, self.current_epoch = None, position.epoch

    def would_repeat(self, epoch: int) -> bool:
        """Returns whether a script that sets epochs 0, 1, 2, ... has already run through this one.

        That happens when it cycles the loader within each of its own epochs. One batch of the
        epoch does not count, since that is a peek at a sample.
        """
        return self.chosen_epoch == epoch - 1 and self.reached[:2] > (epoch, 1)

    def for_replacement(
        self,
        old_schedule_of: Callable[[int], Schedule],
        new_schedule_of: Callable[[int], Schedule],
        *,
        has_same_images: bool,
        has_same_schedule: bool,
    ) -> "Cursor":
        """Returns the cursor of the loader that `replace` makes, whose next loop is at `reached`.

        Args:
            old_schedule_of, new_schedule_of: give each loader's schedule for an epoch.
            has_same_images: if not, the new loader restarts the epoch.
            has_same_schedule: whether both loaders cut an epoch into the same batches.
        """
        epoch, step, size = self.reached
        position, is_epoch_end = Position(epoch, 0), False
        if step and size and has_same_images:
            old, new = old_schedule_of(epoch), new_schedule_of(epoch)
            new_step, rest = divmod(step * size, new.global_batch_size)
            if (step, size) == (old.steps, old.global_batch_size):
                new_step = new.steps
            elif rest or new_step > new.steps:
                raise ValueError(
                    f"this loader has given {step * size:,} images of epoch {epoch}, and no batch "
                    "of the new one starts there: call set_epoch() first, to begin an epoch"
                )
            position = Position(epoch, new_step, new.global_batch_size)
            is_epoch_end = 0 < new_step == new.steps
        other = Cursor(position, position, None, self.chosen_epoch, self.current_epoch)
        if self.loaded == self.reached:  # A state was loaded, and no batch has been given since.
            other.loaded = position
        elif has_same_schedule and position[:2] == self.reached[:2]:  # Its step is still valid.
            other.loaded = self.loaded
        if is_epoch_end and self.next_loop.epoch > epoch:  # No empty loop is left to run.
            other.next_loop = Position(epoch + 1, 0)
        return other

    def to_pickle(self) -> list[Any]:
        """Returns the fields as plain values."""
        positions = [each and tuple(each) for each in (self.given, self.next_loop, self.loaded)]
        return [*positions, self.chosen_epoch, self.current_epoch]

    @classmethod
    def from_pickle(cls, fields: list[Any]) -> "Cursor":
        given, next_loop, loaded = (each and Position(*each) for each in fields[:3])
        return cls(given, next_loop, loaded, *fields[3:])

    def _move_to(self, position: Position) -> None:
        self.given, self._loop_at_last_batch = position, None
