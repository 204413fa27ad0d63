"""Runs the command, for `python -m cifarkit`."""

import sys

from cifarkit._cli.main import main

sys.exit(main())
