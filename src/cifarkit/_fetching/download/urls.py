"""Makes URLs fit to show and to record."""

import re


def without_secrets(url: str) -> str:
    """Returns the URL without its user, password and query, any of which can be a credential."""
    plain = re.sub(r"[?#].*", "", re.sub(r"(?<=://)[^/]*@", "", url))
    return re.sub(r"(?<=://).*@", "...@", plain)  # An @ further on may end a password with a /.
