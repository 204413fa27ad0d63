"""The one off switch. Every replacement asks `is_on()` first, and otherwise calls the original.

It is off:
- in a thread inside `unpatched()`, as during self-checks and the comparisons of `--check`;
- under `torch.compile`, which has to see the libraries' own code;
- if CIFARKIT_NATIVE is 0, or if cifarkit has no C kernel;
- while a global torch setting changes what its operations do, except for calls that use no torch.
"""

import os
from collections.abc import Callable
from threading import get_ident
from typing import Any

import torch

from cifarkit._batches.kernels import cpu
from cifarkit._batches.transforms.forked_rng import unpatched, unpatched_threads
from cifarkit._speedup.core.guards import Check, Guards

__all__ = [
    "is_being_traced",
    "is_bypassed",
    "is_on",
    "is_surely_on_outside_torch",
    "reason_to_be_off",
    "unpatched",
]

# Each setting has its getter in `torch._C`, its usual value, and the reason if it has another.
_SETTINGS = [
    (getattr(torch._C, getter), usual, reason)
    for getter, usual, reason in (
        ("get_default_dtype", torch.float32, "torch's default dtype is not float32"),
        ("_get_default_device", "cpu", "torch's default device is not the CPU"),
        ("_len_torch_function_stack", 0, "a default device or another torch function mode is on"),
        ("_len_torch_dispatch_stack", 0, "a torch dispatch mode is on"),
        ("_are_functorch_transforms_active", False, "it is inside a torch.func transform"),
    )
]
# This is true while torch.compile traces it. torch has the first name from version 2.3 on.
is_being_traced = getattr(torch.compiler, "is_dynamo_compiling", None) or torch._utils.is_compiling
# This is not None in the parts of a compiled function that torch runs without tracing them.
_compile_callback: Callable[[], object] = getattr(
    torch._C._dynamo.eval_frame, "get_eval_frame_callback", lambda: None
)


def is_on() -> bool:
    """Returns whether native code may run now, in this thread."""
    return not is_being_traced() and (_is_as_usual() or not (is_bypassed() or reason_to_be_off()))


def is_bypassed() -> bool:
    """Returns whether a replacement must only call the original, and not even count the call."""
    return is_being_traced() or bool(_compile_callback()) or get_ident() in unpatched_threads


def reason_to_be_off() -> str:
    """Returns the reason for the report, or "" if there is none."""
    if os.environ.get("CIFARKIT_NATIVE") == "0":
        return "CIFARKIT_NATIVE is 0"
    if cpu.IN_USE == "numpy":
        return "cifarkit was installed without its C kernel"
    return next((reason for get, usual, reason in _SETTINGS if get() != usual), "")


def _guard_the_usual_state(settings: list[tuple[Any, object, str]]) -> Check:
    """Returns a check that passes only if the switch is on. It is the quick way to know that."""
    guards = Guards()
    guards.add_size(unpatched_threads, 0)
    guards.add_call(_compile_callback, None)
    for get, usual, _ in settings:
        guards.add_call(get, usual)
    variables = getattr(os.environ, "_data", None)  # Reading `os.environ` takes 30 times as long.
    if variables is None or "CIFARKIT_NATIVE" in os.environ:
        guards.add_call(lambda: os.environ.get("CIFARKIT_NATIVE") == "0", False)
    else:
        guards.add_item(variables, os.environ.encodekey("CIFARKIT_NATIVE"))
    return guards.compile()


_is_as_usual = _guard_the_usual_state(_SETTINGS)
is_surely_on_outside_torch = _guard_the_usual_state([])  # If this is false, ask `is_on`.
