"""Finds the login that the user has saved for a host in ~/.netrc."""

import netrc
import os
from urllib.parse import urlsplit

from cifarkit._core.known_sets.catalog import HUB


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
