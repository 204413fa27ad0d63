"""Speeds up unchanged scripts: `cifarkit run`, `install`, and `fast`.

`core/` and `native/` are shared. Each other folder is a front end that patches part of a library.
"""
