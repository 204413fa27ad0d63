"""The entry point of the `cifarkit` command. For `run`, it avoids importing the package."""

import sys


def main() -> int:
    if sys.argv[1:2] == ["run"]:
        from _cifarkit_startup.run import run

        return run(sys.argv[2:])
    from cifarkit._cli.main import main

    return main()
