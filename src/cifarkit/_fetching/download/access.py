"""Defines `Access`, which holds the user's settings for one host."""

from dataclasses import dataclass, field

from cifarkit._fetching.download import speed


@dataclass(frozen=True)
class Hints:
    """Holds the sentence that ends each kind of error, to say which setting would help."""

    login: str = "Put a login in the URL, or in ~/.netrc."
    rate_limit: str = ""
    timeout: str = ""


@dataclass
class Access:
    token: str | None = field(default=None, repr=False)  # Dropped if the host refuses it.
    asked_timeout: float = 0
    hints: Hints = field(default_factory=Hints)

    @property
    def timeout(self) -> float:
        """Gives the seconds for which the host may be silent. A user can only raise them."""
        return max(self.asked_timeout, speed.PATIENCE)
