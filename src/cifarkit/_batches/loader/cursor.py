"""Keeps a loader's position, and names each way in which that changes."""

import weakref
from dataclasses import dataclass, fields
from typing import Any

from cifarkit._batches.loader.state import Position

_START = Position(0, 0)


class Pass:
    """Lives for as long as the iterator of one pass does."""


@dataclass
class Cursor:
    given: Position = _START  # This is just after the latest batch that the caller has had.
    next_pass: Position = _START
    loaded: Position | None = None  # Where `choose` resumes, until a pass has given its rest.
    chosen_epoch: int | None = None  # That of the latest choice.
    current_epoch: int = 0  # That of the latest pass or choice, which `len` describes.

    def __post_init__(self) -> None:
        self._at_last_batch: weakref.ref[Pass] | None = None

    @property
    def reached(self) -> Position:
        """Returns the position to save.

        A pass that was dropped after its last batch has ended, as that of the second loader in a
        `zip` is. Nothing may run when an iterator is dropped, so this finds out afterwards.
        """
        has_ended = self._at_last_batch is not None and self._at_last_batch() is None
        return self.next_pass if has_ended else self.given

    def begin(self, global_batch_size: int) -> Pass:
        epoch, step, _ = self.next_pass
        self._move_to(Position(epoch, step, global_batch_size))
        self.current_epoch, self.next_pass = epoch, Position(epoch + 1, 0, global_batch_size)
        return Pass()

    def give(self, position: Position, steps: range, of: Pass) -> None:
        """Records that the caller gets the batch before `position`, in a pass of these steps."""
        self._move_to(position)
        if position.step == steps.stop:
            self._at_last_batch = weakref.ref(of)
            if len(steps) > 1:  # Otherwise this may be a peek.
                self.loaded = None

    def end(self, steps: range) -> None:
        self._move_to(self.next_pass)
        if steps or self.chosen_epoch is not None:  # An empty pass that nobody chose is a peek.
            self.loaded = None

    def choose(self, epoch: int) -> None:
        if self.loaded and self.loaded.epoch != epoch:
            self.loaded = None
        self.next_pass = self.loaded or Position(epoch, 0)
        self._move_to(self.next_pass)
        self.chosen_epoch = self.current_epoch = epoch

    def would_repeat(self, epoch: int) -> bool:
        """Tells whether a loop that chooses 0, 1, 2, ... has already run through this epoch.

        That happens when it cycles the loader within each of its own epochs. One batch of the
        epoch does not count, since that is a look at a sample.
        """
        return self.chosen_epoch == epoch - 1 and self.reached[:2] > (epoch, 1)

    def load(self, position: Position) -> None:
        self._move_to(position)
        self.next_pass = self.loaded = position
        self.chosen_epoch, self.current_epoch = None, position.epoch

    def carried_to(self, place: Position, *, is_last: bool, is_alike: bool) -> "Cursor":
        """Returns the cursor of a loader that replaces this one's.

        Args:
            place: where this one stands, counted in the other's batches.
            is_last: whether that is after the last batch of an epoch.
            is_alike: whether both have the same schedule.
        """
        other = Cursor(place, place, None, self.chosen_epoch, self.current_epoch)
        if self.loaded == self.reached:
            other.loaded = place
        elif is_alike and place[:2] == self.reached[:2]:
            other.loaded = self.loaded
        if is_last and self.next_pass.epoch > place.epoch:
            other.next_pass = Position(place.epoch + 1, 0)
        return other

    def pickled(self) -> dict[str, Any]:
        """Returns the attributes that a loader's pickle has for its position."""
        return {key: getattr(self, key[1:]) for key in _PICKLED}

    @classmethod
    def taken_from(cls, pickled: dict[str, Any]) -> "Cursor":
        """Removes those attributes. A pickle lacks the ones that never changed."""
        defaults = [field.default for field in fields(cls)]
        return cls(*map(pickled.pop, _PICKLED, defaults))

    @staticmethod
    def is_at_end_of(pickled: dict[str, Any]) -> bool:
        """Tells whether a pickle ends with all of those attributes, in the order of `pickled`."""
        return tuple(pickled)[-len(_PICKLED) :] == _PICKLED

    def _move_to(self, position: Position) -> None:
        self.given, self._at_last_batch = position, None


_PICKLED = "_reached", "_next_pass", "_loaded", "_chosen_epoch", "_current_epoch"
