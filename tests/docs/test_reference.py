"""docs/reference.md pins the public names and signatures. Programs depend on them: only add."""

import argparse
import pkgutil
import re

import pytest

import cifarkit
from cifarkit._cli.main import _parser
from manual import code, section
from processes import in_new_process, needs

ADAPTERS = {
    "cifarkit.torch": needs("torch"),
    "cifarkit.keras": needs("keras", "jax"),
    "cifarkit.compat.torchvision": needs("torchvision"),
}
MODULES = [
    name
    for name in [
        "cifarkit",
        *(m.name for m in pkgutil.walk_packages(cifarkit.__path__, "cifarkit.")),
    ]
    if "._" not in name and name != "cifarkit.compat.keras"
]


def surface(module_name):
    """A line for each public name, and for each public member of a class."""
    import dataclasses
    import enum
    import importlib
    import inspect

    def call(function):
        parameters = inspect.signature(function).parameters.values()
        bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
        return str(inspect.Signature(bare))

    module, lines = importlib.import_module(module_name), []
    for name in module.__all__:
        value = getattr(module, name)
        if isinstance(value, type) and issubclass(value, Exception):
            lines.append(f"{name} < {value.__base__.__name__}")
            continue
        if isinstance(value, enum.EnumType):
            lines.append(f"{name}: {' '.join(value.__members__)}")
            continue
        lines.append(name + call(value) if callable(value) else name)
        is_plain_class = isinstance(value, type) and not issubclass(value, tuple)
        fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
        for key in vars(value) if is_plain_class else ():
            if not key.startswith("_") and key not in [field.name for field in fields]:
                member = getattr(value, key)
                lines.append(f"  .{key}{call(member) if callable(member) else ''}")
    return lines


@pytest.mark.parametrize("module", [pytest.param(m, marks=ADAPTERS.get(m, ())) for m in MODULES])
def test_the_reference_is_the_api(module):
    listed = re.sub(r"\n {4,}", " ", code(section("reference.md", module), "text")).splitlines()
    found = (
        in_new_process(surface, module, KERAS_BACKEND="jax")
        if module in ADAPTERS
        else surface(module)
    )
    assert found == listed


def test_the_reference_is_the_command():
    (commands,) = (a for a in _parser()._actions if isinstance(a, argparse._SubParsersAction))

    def own(sub):
        return [action for action in sub._actions if action.dest not in ("help", "json")]

    found = [
        " ".join([name, *("|".join(a.option_strings) or a.dest.upper() for a in own(sub))])
        for name, sub in commands.choices.items()
    ]
    assert found == code(section("reference.md", "The command"), "text").splitlines()
