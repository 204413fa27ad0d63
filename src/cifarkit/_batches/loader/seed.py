"""A loader's seed: the one that was given, or else one that is drawn and that all ranks share."""

from collections.abc import Callable
from typing import Any

from cifarkit._batches.loader import ranks
from cifarkit._batches.loader.peers import Peers

DRAWN_SEED_LIMIT = 2**53  # Below this, a saved seed is exact in any reader of JSON.

Settings = Callable[[], dict[str, Any]]


class Seed:
    """Holds the seed, which may still change to rank 0's until it is final.

    Attributes:
        value: None if none was given and the loader needs none.
        is_final: False for a drawn seed on which the ranks, if there are any, have yet to agree.
    """

    def __init__(self, value: int | None = None, is_final: bool = True) -> None:
        self.value, self.is_final = value, is_final
        self._key: str | None = None  # Where rank 0's seed will be in the group's store.

    def offer(self, world_size: int, settings: Settings) -> None:
        """Starts the agreement without waiting, so that rank 0's seed is there when it is asked."""
        if self.value is None or self.is_final or self._key or not ranks.can_reach(world_size):
            return
        self._key = Peers(settings()).offer_seed(self.value)

    def agree(self, world_size: int, settings: Settings) -> None:
        """Makes the seed the same on all ranks, or raises ValueError if there is no way to."""
        if self.value is None or self.is_final or world_size == 1:
            return
        self.offer(world_size, settings)
        if not (self._key and ranks.can_reach(world_size)):
            raise ValueError(
                f"the {world_size} ranks must share one seed, and they can agree on one only if "
                "they are a whole torch.distributed group: pass the same seed= on every rank"
            )
        self.value, self.is_final = Peers(settings()).shared_seed(self._key, self.value), True
