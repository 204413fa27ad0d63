"""Parses the command's arguments, prints its result, and chooses its exit status."""

import argparse
import errno
import io
import json
import os
import sys
import textwrap
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from _cifarkit_startup import run
from cifarkit import CifarError, __version__
from cifarkit._cli.cache import NAMES, cache, download, info
from cifarkit._cli.convert import convert, verify
from cifarkit._cli.demo import demo
from cifarkit._cli.recipes import RECIPES
from cifarkit._cli.show import show
from cifarkit._core.errors import explain_shortage
from cifarkit._core.known_sets import catalog
from cifarkit._reading.export import FORMATS


def main(argv: Sequence[str] | None = None) -> int:
    """Runs the command. Returns 0 for success, 1 for a failure, and 2 for a wrong call."""
    argv = sys.argv[1:] if argv is None else argv
    if list(argv[:1]) == ["run"]:
        return run.run(argv[1:])
    if isinstance(sys.stdout, io.TextIOWrapper):  # A path may not fit the console's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    options = vars(_parser().parse_args(argv))
    command, as_json = options.pop("command"), options.pop("json")
    try:
        with explain_shortage(command.__name__):
            result = command(**options)
        _print(json.dumps(result, indent=2) if as_json else _format_table(result))
    except BrokenPipeError:  # As after `| head`. Python would complain again when it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (CifarError, OSError, ValueError) as error:
        print(f"cifarkit: {error}", file=sys.stderr)
        return 2 if isinstance(error, ValueError) else 1
    except KeyboardInterrupt:
        return 130
    return 0 if result.get("ok", True) else 1


def _print(text: str) -> None:
    try:
        print(text, flush=True)
    except OSError as error:
        if error.errno == errno.EINVAL:  # That is what Windows calls a closed pipe.
            raise BrokenPipeError from error
        raise


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="cifarkit",
        description="CIFAR-10 and CIFAR-100: verified, memory-mapped and batched at native speed.",
        epilog="CIFARKIT_CACHE sets the cache folder, and CIFARKIT_SOURCES where data comes from.",
    )
    parser.add_argument("--version", action="version", version=f"cifarkit {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)

    def add(command: Callable[..., object], summary: str) -> argparse.ArgumentParser:
        # With abbreviations, adding a flag could break a script that works today.
        sub = commands.add_parser(
            command.__name__, help=summary, description=summary, allow_abbrev=False
        )
        sub.add_argument("--json", action="store_true", help="print the result as JSON")
        sub.set_defaults(command=command)
        return sub

    def add_data(sub: argparse.ArgumentParser, names: Sequence[str]) -> None:
        sub.add_argument("name", choices=names, metavar="NAME", help=", ".join(names))
        sub.add_argument("--source", metavar="PATH", help="a folder, archive or URL to read from")

    def add_output(sub: argparse.ArgumentParser, default: str) -> None:
        text = f"where to save the image grid (default: {default})"
        sub.add_argument("-o", "--output", type=Path, metavar="PNG", help=text)

    run.add_arguments(commands.add_parser("run", help=run.SUMMARY))

    sub = add(demo, "take the synthetic set from an archive to batches, with no network")
    add_output(sub, "cifarkit-demo.png")

    sub = add(download, "get a dataset, verify it and put it in the cache")
    add_data(sub, NAMES)
    text = "also put the published python batches in this folder, where torchvision finds them"
    sub.add_argument("--to", metavar="FOLDER", help=text)

    sub = add(info, "describe a dataset, or this installation; downloads nothing")
    sub.add_argument("name", nargs="?", choices=NAMES, metavar="NAME", help=", ".join(NAMES))

    sub = add(show, "save a labelled grid of images, by class or by index")
    add_data(sub, list(catalog.ENTRIES))
    add_output(sub, "NAME-SPLIT.png")
    sub.add_argument("--split", choices=catalog.SPLITS, default="train", help="(default: train)")
    sub.add_argument("--coarse", action="store_true", help="use CIFAR-100's superclasses")
    which = sub.add_mutually_exclusive_group()
    which.add_argument("--classes", help="only these classes, by name or number: cat,dog")
    which.add_argument(
        "--rows", help="the images at these indices, instead of a few of each class: 0-15,100"
    )
    how = sub.add_mutually_exclusive_group()
    how.add_argument("--augment", action="store_true", help="shift by up to 4 pixels, and flip")
    how.add_argument("--recipe", choices=RECIPES, help="show each image augmented by this pipeline")
    sub.add_argument("--seed", type=int, default=0, help="of the augmentation (default: 0)")

    sub = add(verify, "say whether a copy is the official data, and if not, how it differs")
    sub.add_argument("path", metavar="PATH", help="a file, folder or archive in any CIFAR format")
    sub.add_argument("--split", help="only this split (default: all)")

    sub = add(convert, "write any copy, official or not, in another format")
    sub.add_argument("source", metavar="SOURCE", help="a path, or the name of a dataset to load")
    sub.add_argument("target", metavar="TARGET", help="a folder, or an .npz or .parquet file")
    text = "(default: npz for a TARGET that ends in .npz, or else parquet)"
    sub.add_argument("--format", dest="format_", choices=FORMATS, help=text)
    text = "only this split, or the name for data that is in no split (default: all)"
    sub.add_argument("--split", help=text)
    sub.add_argument("--overwrite", action="store_true", help="replace what is there")

    sub = add(cache, "list the cached sets, hash them again, or remove them")
    sub.add_argument(
        "action",
        nargs="?",
        choices=("list", "check", "remove"),
        default="list",
        help="list (the default); check, which hashes every byte; or remove, with any leftovers",
    )
    sub.add_argument(
        "name",
        nargs="?",
        choices=(*NAMES, "all"),
        metavar="NAME",
        help=f"{', '.join(NAMES)} or all (default: all, but remove needs a name)",
    )
    return parser


def _format_table(result: Mapping[str, object]) -> str:
    width = max(map(len, result)) + 2
    lines: list[str] = []
    blocks: list[str] = []
    for key, value in result.items():
        if value and isinstance(value, list) and isinstance(value[0], Mapping):
            blocks += map(_format_table, value)
            continue
        text = _format_value(value)
        if isinstance(value, list):
            text = ("\n" + " " * width).join(textwrap.wrap(text, 78, break_on_hyphens=False))
        lines.append(key.replace("_", " ").ljust(width) + text)
    return "\n\n".join(["\n".join(lines), *blocks])


def _format_value(value: object) -> str:
    match value:
        case None | [] | {} if not value:
            return "none"
        case Mapping():
            return "; ".join(f"{key}: {' '.join(map(str, items))}" for key, items in value.items())
        case list():
            return ", ".join(map(_format_value, value))
        case bool():
            return "yes" if value else "no"
        case int():
            return f"{value:,}"
        case float():
            return f"{value:.4f}"
    return str(value)
