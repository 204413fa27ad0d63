"""What all steps have in common: they are frozen, print as they were typed, and pickle."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import FrozenInstanceError
from enum import Enum, IntEnum
from functools import wraps
from typing import Any, ClassVar, NamedTuple

from cifarkit._batches.transforms import refusals
from cifarkit._batches.transforms.instructions import MAX_SIDE
from cifarkit._batches.transforms.original import Original
from cifarkit._batches.transforms.program_builder import ProgramBuilder
from cifarkit._batches.transforms.rng import Rng
from cifarkit._core.pixels import Normalize

STEPS: dict[str, type["Step"]] = {}  # cifarkit's own steps, by name.


class Stage(IntEnum):
    """How far an image has come on its way from bytes to normalised values."""

    BYTES = 0
    TENSOR = 1  # It is past `ToTensor`.
    NORMALIZED = 2


class ImageSpec(NamedTuple):
    """What a step knows of its input before any image is there."""

    height: int
    width: int
    stage: Stage = Stage.BYTES
    stays_bytes: bool = False  # Whether the loader's dtype is uint8.
    is_overwritten: bool = False  # Whether its floats may be erased or mixed, and so not bytes'.
    normalize: Normalize = Normalize(0, 1)  # What its floats have been normalised by.

    @property
    def size(self) -> tuple[int, int]:
        return self.height, self.width


class Step:
    """The base of every step. Use the steps that cifarkit has, or `PerImage`, and not a subclass.

    Inside cifarkit, a step's constructor stores each argument under its own name, checked and in
    one canonical spelling. Those attributes decide equality, the pickle and the saved state.
    """

    _text: str
    _original: Original | None = None  # Only `translate.from_torchvision` sets it.
    _extent = 1, 0  # The steps that it counts as, and how deep random steps lie within it.
    _wants_values: ClassVar[bool] = False  # Whether it comes after normalising, if it can.

    def __init_subclass__(cls) -> None:
        if cls.__module__.startswith(f"{__package__}."):
            STEPS[cls.__name__] = cls
            cls.__init__ = _freezing(cls, cls.__init__)  # type: ignore[method-assign]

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

    def __reduce__(self) -> tuple[Any, ...]:
        return rebuilt, (type(self).__name__, self._arguments(), self._text)

    def _arguments(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def _leaves(self) -> Iterator["Step"]:
        """Yields this step, or for a container the steps inside it."""
        yield self

    def _branches(self) -> Sequence[Sequence[Any]]:
        """Returns the pipelines in a random step or in `Views`, each as a list of `Entry`."""
        return ()

    @property
    def _version(self) -> int:
        """Returns the version of torchvision's transforms whose draws it makes, or else 0."""
        return self._original.version if self._original else 0

    def _original_argument(self, name: str, own: object) -> Any:
        """Returns the original's argument of that name, or `own` if there is no original."""
        return getattr(self._original.step, name, None) if self._original else own

    def _output_spec(self, spec: ImageSpec) -> ImageSpec:
        """Describes the output, or raises ValueError if the step cannot take this input."""
        if spec.is_overwritten or spec.stage > self._last_stage(spec):
            raise ValueError(refusals.too_late(self, spec))
        height, width = self._size_after(spec)
        if not (1 <= height <= MAX_SIDE and 1 <= width <= MAX_SIDE):
            raise ValueError(
                f"{self} would make images of {height} x {width} pixels: "
                f"keep each side from 1 to {MAX_SIDE}"
            )
        return spec._replace(height=height, width=width)

    def _last_stage(self, spec: ImageSpec) -> Stage:
        """Returns the latest stage at which torchvision's result is that of this step on bytes."""
        return Stage.BYTES

    def _size_after(self, spec: ImageSpec) -> tuple[int, int]:
        return spec.size

    def _draw(self, out: ProgramBuilder, rng: Rng, spec: ImageSpec) -> None:
        """Writes the statements that draw this step's instructions for one image."""
        raise NotImplementedError


def rebuilt(name: str, arguments: dict[str, Any], text: str) -> Step:
    """Returns a step that prints as `text`. Pickles name this function, so it must not move."""
    keywords = dict(arguments)
    step = STEPS[name](*keywords.pop("pipelines", ()), **keywords)  # Views takes those by position.
    vars(step)["_text"] = text
    return step


def as_json(value: object) -> Any:
    """Describes steps for the saved state. It leaves out defaults, so steps can gain arguments."""
    if isinstance(value, Step):
        defaults = inspect.signature(type(value)).parameters
        given = {n: v for n, v in value._arguments().items() if v != defaults[n].default}
        described = {name: as_json(each) for name, each in given.items() if not callable(each)}
        return {"step": type(value).__name__, **described}
    return [as_json(each) for each in value] if isinstance(value, tuple | list) else value


def call_text(name: str, args: tuple[object, ...], keywords: dict[str, object]) -> str:
    """Returns the call as a person would type it."""
    typed = [*map(_text, args), *(f"{key}={_text(value)}" for key, value in keywords.items())]
    return f"{name}({', '.join(typed)})"


def _text(value: object) -> str:
    if isinstance(value, Enum):
        return f"{type(value).__name__}.{value.name}"
    return getattr(value, "__name__", None) or repr(value)


def _freezing(cls: type[Step], init: Callable[..., None]) -> Callable[..., None]:
    @wraps(init)
    def init_and_freeze(self: Step, *args: object, **keywords: object) -> None:
        if type(self) is not STEPS.get(type(self).__name__):
            raise ValueError(
                f"{type(self).__name__} is a subclass of {cls.__name__}, whose changes a kernel "
                f"cannot follow: use {cls.__name__} itself, or PerImage(function)"
            )
        if type(self) is not cls:  # A subclass is calling its parent's constructor.
            return init(self, *args, **keywords)
        try:
            init(self, *args, **keywords)
        except ValueError as error:
            raise ValueError(f"{cls.__name__}: {error}") from None
        self._text = call_text(cls.__name__, args, keywords)
        return None

    return init_and_freeze
