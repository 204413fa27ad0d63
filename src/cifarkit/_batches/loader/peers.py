"""Lets the ranks of a torch.distributed group agree on a loader's seed, and compare their epochs.

Each rank takes its share of one global order, so all must have the same seed and epoch. They leave
notes in the group's key-value store. No collective is called and every wait is bounded, so nothing
hangs if only one rank builds or runs a loader.
"""

import hashlib
import json
import logging
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from cifarkit._batches.loader import ranks

MAX_WAIT = 30.0  # Seconds for which a rank waits for another.

_log = logging.getLogger("cifarkit")


class Peers:
    """The loaders on all ranks whose settings, apart from the seed, equal these.

    The store's host may have exited, in which case its methods raise RuntimeError. That must not
    stop a rank that is still iterating, so the checks then pass.
    """

    def __init__(self, settings: Mapping[str, Any]) -> None:
        dist = ranks.torch_distributed()
        self._store, self.rank = dist.distributed_c10d._get_default_store(), dist.get_rank()
        attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT")  # A store outlives a restart.
        described = json.dumps([attempt, {**settings, "seed": None}])
        self._prefix = f"cifarkit/{hashlib.sha256(described.encode()).hexdigest()[:16]}"

    def offer_seed(self, seed: int) -> str:
        """Publishes the seed if this is rank 0, and returns the key for `shared_seed`.

        A rank's nth loader with these settings is matched with the nth of every other rank.
        """
        key = self._next_key("seed")
        if self.rank == 0:
            self._store.compare_set(key, "", str(seed))
        return key

    def shared_seed(self, key: str, own_seed: int) -> int:
        """Returns rank 0's seed. If that does not come, the first rank to stop waiting decides."""
        if not self._wait_for(key):
            _log.warning(
                "cifarkit: rank 0 has not built this loader after %d s, so its seed comes from "
                "another rank. Pass seed= to choose it, or world_size=1 if only this rank runs it.",
                MAX_WAIT,
            )
        return int(self._store.compare_set(key, "", str(own_seed)))

    def announce_epoch(self) -> None:
        """Tells rank 0 that it is not the only one to iterate."""
        if self.rank:
            with suppress(RuntimeError):
                self._store.set(f"{self._prefix}/other rank iterates", "yes")

    def check_others_iterate(self) -> None:
        """Raises ValueError on rank 0 if no other rank iterates. Call it at an epoch's end."""
        with suppress(RuntimeError):
            if self.rank == 0 and not self._wait_for(f"{self._prefix}/other rank iterates"):
                raise ValueError(
                    "this loader gave only rank 0's share of the images, and no other rank has "
                    f"started it in {MAX_WAIT:.0f} s. If only one rank runs it, or each rank has "
                    "its own dataset, pass world_size=1. If the others are only late, pass rank= "
                    "and world_size="
                )

    def check_order(self, seed: int, epoch: int, step: int, is_last: bool) -> None:
        """Raises ValueError if another rank got to this step with another seed or epoch.

        The nth epoch to reach a given step must be the same one on every rank. A rank that looks
        at a few batches alone uses up an epoch, which shows at the first step that it did not
        reach. So steps 2, 4, 8 and so on are compared, and the last one.
        """
        if not (is_last or (step > 1 and step.bit_count() == 1)):
            return
        topic, own = f"step {'last' if is_last else step}", f"{seed} {epoch}"
        with suppress(RuntimeError):
            if self._store.add(f"{self._prefix}/{topic}/rank {self.rank}/{own}", 1) == 1:
                first = self._store.compare_set(self._next_key(topic), "", own)
                _refuse_other_order(seed, epoch, *map(int, first.split()))

    def _next_key(self, topic: str) -> str:
        """Returns a new key, which is the same as in every other rank's nth call for the topic."""
        number = self._store.add(f"{self._prefix}/{topic}/rank {self.rank}", 1)
        return f"{self._prefix}/{topic}/number {number}"

    def _wait_for(self, key: str) -> bool:
        """Returns whether the key appears in time. The store's own `wait` would ignore Ctrl-C."""
        deadline = time.monotonic() + MAX_WAIT
        while not self._store.check([key]):
            if time.monotonic() > deadline:
                return False
            time.sleep(0.005)
        return True


def _refuse_other_order(seed: int, epoch: int, other_seed: int, other_epoch: int) -> None:
    result = "so together they would repeat some images and miss others"
    if seed != other_seed:
        raise ValueError(
            f"this rank's loader has seed {seed} and another rank's has {other_seed}, {result}. "
            "Pass the same seed= on all ranks, without adding the rank. Each rank still gets its "
            "own images and augmentations"
        )
    if epoch != other_epoch:
        raise ValueError(
            f"this rank's loader is in epoch {epoch} and another rank's is in {other_epoch}, "
            f"{result}. Every loop over a loader starts a new epoch, and so does "
            "next(iter(loader)). Look at a sample with loader.batch(0, 0), or call "
            "loader.set_epoch(epoch) on all ranks before each epoch"
        )
