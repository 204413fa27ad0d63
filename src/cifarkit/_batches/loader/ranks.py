"""Finds out whether this process is one rank of a distributed job. It imports no framework."""

import os
import sys
import weakref
from typing import Any

# A forked child shares its parent's connection to these groups' stores, and so must not use them.
_inherited_groups: weakref.WeakSet[Any] = weakref.WeakSet()


def count() -> int:
    """Returns the number of ranks in the JAX or torch.distributed job, or 1 outside of one."""
    jax = sys.modules.get("jax")
    if jax and getattr(jax.distributed, "is_initialized", bool)():  # Older ones cannot tell.
        return int(jax.process_count())
    return int(dist.get_world_size()) if (dist := torch_distributed()) else 1


def torch_distributed() -> Any:
    """Returns the module `torch.distributed` if this process is in a group, and otherwise None."""
    module: Any = sys.modules.get("torch.distributed")
    # A build may lack this function, and a fork may come before the module has it.
    return module if getattr(module, "is_initialized", bool)() else None


def can_reach(world_size: int) -> bool:
    """Returns whether torch's group has that many ranks, and this process may use its store."""
    dist = torch_distributed()
    return (
        world_size > 1
        and dist is not None
        and dist.get_world_size() == world_size
        and dist.group.WORLD not in _inherited_groups
    )


def uses_accelerate() -> bool:
    """Returns whether this process has made a Hugging Face `Accelerator`."""
    state = sys.modules.get("accelerate.state")
    return bool(state and state.is_initialized())


def _note_fork() -> None:
    if dist := torch_distributed():
        _inherited_groups.add(dist.group.WORLD)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)
