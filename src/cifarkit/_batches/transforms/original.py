"""What a step has to know of the torchvision object whose very draws it makes."""

from typing import Any, NamedTuple

from cifarkit._batches.transforms.policy_tables import Space, SubPolicy


class Original(NamedTuple):
    """Steps that are equal can take other words from the generator, by version and by spelling."""

    version: int
    step: Any

    def space(self, bins: int, size: tuple[int, int]) -> Space:
        """Returns a policy's magnitudes, whose last bits depend on the processor."""
        if self.version == 1:
            is_wide = type(self.step).__name__ == "TrivialAugmentWide"
            space = self.step._augmentation_space(bins, *(() if is_wide else [size]))
            return {name: (x.tolist() if x.ndim else None, s) for name, (x, s) in space.items()}
        prefix = "" if getattr(self.step, "all_ops", True) else "_PARTIAL"
        space = {}
        for name, (make, signed) in getattr(self.step, f"{prefix}_AUGMENTATION_SPACE").items():
            made, scale = make(bins, *size), 255 if name == "Solarize" else 1
            space[name] = None if made is None else [scale * x for x in made.tolist()], signed
        return space

    def sub_policies(self) -> list[SubPolicy]:
        return list(self.step.policies if self.version == 1 else self.step._policies)
