"""Checks that pyarrow can be imported. It can be installed and still fail, beside NumPy 1."""

from importlib import import_module

import numpy as np

from cifarkit._core.errors import CifarError, error_summary


def require_pyarrow() -> None:
    """Raises a `CifarError` that says what to install, unless pyarrow can be imported."""
    try:
        import_module("pyarrow")
    except ImportError as error:
        advice = "Run `pip install --upgrade pyarrow`."
        if np.__version__.startswith("1."):
            advice = (
                "The newest pyarrow needs NumPy 2. Run `pip install 'numpy>=2'`, "
                "or keep this NumPy and run `pip install 'pyarrow<21'`."
            )
        cause = error_summary(error)
        problem = f"Parquet and Arrow files need pyarrow, which cannot be imported: {cause}."
        raise CifarError(problem, advice) from error
