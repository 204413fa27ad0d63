"""Defines the base class of cifarkit's transforms, which are frozen, printable and picklable."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import FrozenInstanceError
from enum import Enum
from functools import wraps
from typing import Any, ClassVar, Self

from cifarkit._batches.transforms import refusals
from cifarkit._batches.transforms.image_spec import ImageSpec, Stage
from cifarkit._batches.transforms.instructions import MAX_SIDE
from cifarkit._batches.transforms.program_builder import ProgramBuilder
from cifarkit._batches.transforms.rng import Rng
from cifarkit._batches.transforms.torchvision_table import Api

PUBLIC_MODULE = "cifarkit.transforms"  # Pickles name a class by this, so its own module can move.
TRANSFORMS: dict[str, type["Transform"]] = {}  # All of cifarkit's transforms, by name.


class Transform:
    """The base of every transform. It cannot be subclassed: for your own code, use `PerImage`."""

    # A constructor checks each argument, and stores it in one canonical form under its own name.
    # Those attributes decide equality, the pickle and the saved state.

    _text: str  # The call that made it, which is its repr.
    _extent = 1, 0  # How many transforms it counts as, and how deeply they are nested.
    _needs_floats: ClassVar[bool] = False  # Whether a loader's `normalize=` is applied before it.
    # `from_torchvision` sets these two, for a transform that must draw as that object does.
    _original: Any = None
    _api = Api.NONE

    def __init_subclass__(cls) -> None:
        if cls.__module__.startswith(f"{__package__}."):
            TRANSFORMS[cls.__name__] = cls
            cls.__module__ = PUBLIC_MODULE
            cls.__init__ = _wrap_init(cls, cls.__init__)  # type: ignore[method-assign]

    def __setattr__(self, name: str, value: object) -> None:
        if "_text" in vars(self):
            raise FrozenInstanceError(
                f"cannot assign to {name!r}: make a new {type(self).__name__}"
            )
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        raise FrozenInstanceError(f"cannot delete {name!r}")

    def __repr__(self) -> str:
        return vars(self).get("_text", type(self).__name__)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and other._arguments() == self._arguments()

    def __hash__(self) -> int:
        return hash((type(self), *self._arguments().values()))

    def __getstate__(self) -> tuple[dict[str, Any], str]:
        return self._arguments(), self._text

    def __setstate__(self, state: tuple[dict[str, Any], str]) -> None:
        arguments, text = dict(state[0]), state[1]
        pipelines = arguments.pop("pipelines", ())  # `Views` takes these by position.
        type(self).__init__(self, *pipelines, **arguments)
        self._set_text(text)

    def _set_text(self, text: str) -> Self:
        vars(self)["_text"] = text
        return self

    def _arguments(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def _original_argument(self, name: str, default: object) -> Any:
        """Returns that argument of torchvision's object, or `default` if there is no object."""
        return getattr(self._original, name, None) if self._api else default

    def _leaves(self) -> Iterator["Transform"]:
        """Yields this transform, or for a container the transforms inside it."""
        yield self

    def _branches(self) -> Sequence[Sequence[Any]]:
        """Returns the pipelines in a random container or in `Views`, as lists of `Entry`."""
        return ()

    def _output_spec(self, spec: ImageSpec) -> ImageSpec:
        """Describes the output, or raises ValueError if the transform cannot take this input."""
        if spec.is_overwritten or spec.stage > self._last_stage(spec):
            raise ValueError(refusals.explain_float_input(self, self._arguments(), spec))
        height, width = self._size_after(spec)
        if not (1 <= height <= MAX_SIDE and 1 <= width <= MAX_SIDE):
            raise ValueError(
                f"{self} would make images of {height} x {width} pixels: "
                f"keep each side from 1 to {MAX_SIDE}"
            )
        return spec._replace(height=height, width=width)

    def _last_stage(self, spec: ImageSpec) -> Stage:
        """Returns the latest stage at which this transform may stand.

        The kernel runs it on uint8 wherever it stands. Up to that stage, the result is the same.
        """
        return Stage.UINT8

    def _size_after(self, spec: ImageSpec) -> tuple[int, int]:
        return spec.size

    def _draw(self, out: ProgramBuilder, rng: Rng, spec: ImageSpec) -> None:
        """Writes the statements that draw this transform's instructions for one image."""
        raise NotImplementedError


def as_json(value: object) -> Any:
    """Describes transforms for a saved state. It omits defaults, so arguments can be added."""
    if isinstance(value, Transform):
        defaults = inspect.signature(type(value)).parameters
        given = {n: v for n, v in value._arguments().items() if v != defaults[n].default}
        described = {name: as_json(each) for name, each in given.items() if not callable(each)}
        return {"step": type(value).__name__, **described}
    return [as_json(each) for each in value] if isinstance(value, tuple | list) else value


def format_call(name: str, args: tuple[object, ...], keywords: dict[str, object]) -> str:
    """Returns the call as a person would type it."""
    typed = [*map(_format, args), *(f"{key}={_format(value)}" for key, value in keywords.items())]
    return f"{name}({', '.join(typed)})"


def _format(value: object) -> str:
    if isinstance(value, Enum):
        return f"{type(value).__name__}.{value.name}"
    return getattr(value, "__name__", None) or repr(value)


def _wrap_init(cls: type[Transform], init: Callable[..., None]) -> Callable[..., None]:
    """Makes a constructor name its class in errors, and freeze the transform at its end."""

    @wraps(init)
    def init_and_freeze(self: Transform, *args: object, **keywords: object) -> None:
        if type(self) is not TRANSFORMS.get(type(self).__name__):
            raise ValueError(
                f"{type(self).__name__} is a subclass of {cls.__name__}, and the native kernel "
                f"cannot run its code: use {cls.__name__} itself, or PerImage(function)"
            )
        if type(self) is not cls:  # A subclass is calling its parent's constructor.
            return init(self, *args, **keywords)
        try:
            init(self, *args, **keywords)
        except ValueError as error:
            raise ValueError(f"{cls.__name__}: {error}") from None
        self._text = format_call(cls.__name__, args, keywords)
        return None

    return init_and_freeze
