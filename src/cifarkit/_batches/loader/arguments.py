"""Refuses a `DataLoader`'s arguments and assignments, with a message that says what to write."""

import inspect
from collections.abc import Callable, Collection, Iterable
from functools import wraps
from typing import ParamSpec

P = ParamSpec("P")

_ADVICE = {
    "num_workers": "leave it out, since a loader starts no processes. threads= sets its threads",
    **dict.fromkeys(
        ("persistent_workers", "prefetch_factor", "multiprocessing_context", "timeout", "in_order"),
        "leave it out, since a loader starts no processes",
    ),
    **dict.fromkeys(
        ("pin_memory", "pin_memory_device"),
        'leave it out. cifarkit.torch.Loader(..., device="cuda") puts the batches on the GPU',
    ),
    **dict.fromkeys(
        ("generator", "worker_init_fn"), "pass seed=, which decides the order and the augmentation"
    ),
    "collate_fn": "pass MixUp or CutMix in augment=, or a function of the images as transform=",
    "batch_sampler": "pass batch_size, and as sampler= a function from the epoch to indices",
    **dict.fromkeys(("device", "channels_last"), "use cifarkit.torch.Loader, which gives tensors"),
}


def refusing_dataloader_arguments(init: Callable[P, None]) -> Callable[P, None]:
    """Makes a constructor call `refuse_dataloader_arguments` first. Its signature stays."""
    known = inspect.signature(init).parameters

    @wraps(init)
    def checked(*args: P.args, **keywords: P.kwargs) -> None:
        refuse_dataloader_arguments(keywords, known)
        init(*args, **keywords)

    return checked


def refuse_dataloader_arguments(given: Iterable[str], known: Collection[str]) -> None:
    if foreign := [name for name in given if name in _ADVICE and name not in known]:
        raise TypeError(" ".join(f"This loader has no {n}=: {_ADVICE[n]}." for n in foreign))


def refuse_assignment(name: str, settings: Collection[str]) -> None:
    """Raises AttributeError if assigning to a loader's attribute was meant to change batches."""
    if name in settings:
        advice = f"write loader = loader.replace({name}=...)"
    elif name == "epoch":
        advice = "call loader.set_epoch(epoch)"
    elif name in ("batch_sampler", "collate_fn", "generator"):
        advice = f"with loader = loader.replace(...), {_ADVICE[name]}"
    else:
        return
    raise AttributeError(f"assigning to a loader's {name} would have no effect: {advice}")
