"""Builds the URLs and settings for the Hugging Face Hub, from the variables its client reads."""

import logging
import math
import os
import re
from pathlib import Path

from cifarkit._core.known_sets import catalog
from cifarkit._core.known_sets.catalog import Hosts
from cifarkit._core.system.files import path_in_variable
from cifarkit._core.system.imports import require_pyarrow
from cifarkit._fetching.download.settings import HostSettings

_MAX_TIMEOUT = 86_400  # Seconds. A socket refuses a time-out that is huge or infinite.

_log = logging.getLogger("cifarkit")


def urls(hosts: Hosts, endpoint: str) -> tuple[str, ...]:
    """Returns the URL of each split's Parquet file."""
    folder = f"{endpoint}/datasets/{hosts.hub_repo}/resolve/{hosts.hub_revision}/{hosts.hub_folder}"
    return tuple(f"{folder}/{split}-00000-of-00001.parquet" for split in catalog.SPLITS)


def offline_variable() -> str | None:
    """Returns the variable that forbids connecting to the Hub, if one does."""
    general = "HF_HUB_OFFLINE" if os.environ.get("HF_HUB_OFFLINE") else "TRANSFORMERS_OFFLINE"
    return next(filter(_is_on, (general, "HF_DATASETS_OFFLINE")), None)


def settings(endpoint: str) -> HostSettings:
    """Returns the token and the time-out, or raises if the Hub's files could not be decoded.

    The files are public, so a mirror is never sent the token, and a bad variable only warns.
    """
    require_pyarrow()
    is_mirror = endpoint.lower() != catalog.HUB
    token = None if is_mirror else _token()
    mirror_hint = "A mirror is not sent your token: put its login in HF_ENDPOINT or ~/.netrc."
    return HostSettings(
        token,
        _timeout(),
        login_hint=mirror_hint if is_mirror else "Set HF_TOKEN to a valid token.",
        rate_limit_hint="" if token or is_mirror else "A token in HF_TOKEN raises the limit.",
        timeout_hint="HF_HUB_DOWNLOAD_TIMEOUT sets how many seconds to wait.",
    )


def home() -> Path:
    return path_in_variable(
        "HF_HOME", path_in_variable("XDG_CACHE_HOME", "~/.cache") / "huggingface"
    )


def _token() -> str | None:
    if _is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN"):
        return None
    for variable in ("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"):
        if text := os.environ.get(variable, "").strip():
            return _check_token(text, variable)
    file = path_in_variable("HF_TOKEN_PATH", home() / "token")  # `hf auth login` writes it.
    try:
        text = file.read_text("latin-1").strip()
    except OSError:  # There is none, or it is another user's, in a shared HF_HOME.
        return None
    return _check_token(text, str(file)) if text else None


def _check_token(token: str, where: str) -> str | None:
    if re.fullmatch(r"[!-~]+", token):
        return token
    _log.warning("cifarkit ignores %s: a token is one word of ASCII characters.", where)
    return None


def _timeout() -> float:
    text = os.environ.get("HF_HUB_DOWNLOAD_TIMEOUT") or "0"
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if seconds >= 0:
        return min(seconds, _MAX_TIMEOUT)
    _log.warning("cifarkit ignores HF_HUB_DOWNLOAD_TIMEOUT: %r is not a number of seconds.", text)
    return 0


def _is_on(variable: str) -> bool:
    return os.environ.get(variable, "").upper() in ("1", "ON", "YES", "TRUE")
