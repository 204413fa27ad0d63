"""Handles the user's settings and credentials for a host, and keeps them out of messages."""

import netrc
import os
import re
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from cifarkit._core.known_sets.catalog import HUB
from cifarkit._fetching.download import speed


@dataclass
class HostSettings:
    """Holds the token and the time-out for one host, and the hints that end its error messages."""

    token: str | None = field(default=None, repr=False)  # Dropped if the host refuses it.
    requested_timeout: float = 0
    login_hint: str = "Put a login in the URL, or in ~/.netrc."
    rate_limit_hint: str = ""
    timeout_hint: str = ""

    @property
    def timeout(self) -> float:
        """Returns the seconds for which the host may be silent. A user can only raise this."""
        return max(self.requested_timeout, speed.WINDOW_SECONDS)


def netrc_login(url: str) -> tuple[str, str] | None:
    """Returns the user and password of the entry that names this URL's host.

    requests would also use the `default` entry, and so send that password to every public source.
    """
    parts = urlsplit(url)
    if parts.hostname == urlsplit(HUB).hostname and parts.scheme != urlsplit(HUB).scheme:
        return None  # The Hub's password is a token, which must never travel unencrypted.
    chosen = os.environ.get("NETRC")
    paths = map(os.path.expanduser, ["~/.netrc", "~/_netrc"] if chosen is None else [chosen])
    try:
        entries = netrc.netrc(next(filter(os.path.exists, paths), os.devnull)).hosts
    except (OSError, ValueError, netrc.NetrcParseError):  # Most hosts need no login.
        return None
    user, account, password = entries.get(parts.hostname or "", ("", "", ""))
    return (user or account, password) if user or account or password else None


def without_secrets(url: str) -> str:
    """Returns the URL without its user, password and query, any of which can be a credential."""
    plain = re.sub(r"[?#].*", "", re.sub(r"(?<=://)[^/]*@", "", url))
    # If an @ remains, a password may have held an unescaped /, so hide everything before it.
    return re.sub(r"(?<=://).*@", "...@", plain)
