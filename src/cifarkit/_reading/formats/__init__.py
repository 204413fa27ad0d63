"""Turns files into rows and back: `find` lists the copies in a path, and `export` writes one."""

import logging

log = logging.getLogger("cifarkit")
