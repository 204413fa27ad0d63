"""Each public function and class describes its arguments, and has an example that works."""

import doctest
import enum
import importlib

import numpy as np
import pytest

import cifarkit
from cifarkit import transforms as T
from processes import in_new_process, needs

MODULES = [
    *("", ".companions", ".samplers", ".subsets", ".transforms", ".compat", ".compat.chainer"),
    *(".compat.keras.cifar10", ".compat.keras.cifar100"),
    pytest.param(".torch", marks=needs("torch")),
    pytest.param(".compat.torchvision", marks=needs("torchvision")),
]
pytestmark = pytest.mark.usefixtures("sources")


def needs_example(value):
    is_kind_of_error = getattr(value, "__base__", None) is cifarkit.CifarError
    return callable(value) and not is_kind_of_error and not isinstance(value, enum.EnumType)


@pytest.mark.parametrize("suffix", MODULES)
def test_examples(suffix, synthetic):
    module = importlib.import_module(f"cifarkit{suffix}")
    given = vars(module) | {"cifarkit": cifarkit, "np": np, "T": T} | synthetic._asdict()
    values = [getattr(module, name) for name in module.__all__]
    for value in [cifarkit] * (not suffix) + [*filter(needs_example, values)]:
        test = doctest.DocTestParser().get_doctest(value.__doc__, given, repr(value), None, 0)
        failed, attempted = doctest.DocTestRunner().run(test, clear_globs=False)
        assert (failed, attempted > 0) == (0, True), value
        if "augment" in test.globs:
            loader = cifarkit.Loader(synthetic.test, 8, augment=test.globs["augment"])
            assert len(loader.batch(0, 0)[1]) == 8


def undescribed_arguments(module_name):
    """The arguments that have no entry under "Args:", and are not named in backticks either."""
    import enum
    import importlib
    import inspect
    import re

    module, callables = importlib.import_module(module_name), {}
    for name in module.__all__:
        value = getattr(module, name)
        is_class = isinstance(value, type)
        if is_class and issubclass(value, Exception | enum.Enum):
            continue
        members = [key for key in vars(value) if not key.startswith("_")] if is_class else []
        callables |= {name: value} | {f"{name}.{key}": getattr(value, key) for key in members}

    missing = []
    for name, value in callables.items():
        if callable(value):
            text = inspect.getdoc(value) or ""
            entries = re.findall(r"^ +((?:\**\w+,\s+)*\**\w+):", text, re.MULTILINE)
            described = re.findall(r"\w+", " ".join(entries)) + re.findall(r"`(\w+)[`=]", text)
            arguments = inspect.signature(value).parameters.keys() - {"self", *described}
            missing += [f"{name}: {argument}" for argument in sorted(arguments)]
    return missing


@pytest.mark.parametrize("suffix", MODULES)
def test_help_describes_every_argument(suffix):
    assert undescribed_arguments(f"cifarkit{suffix}") == []


@needs("keras", "jax")
def test_help_describes_every_argument_for_keras():
    assert in_new_process(undescribed_arguments, "cifarkit.keras", KERAS_BACKEND="jax") == []


@needs("keras", "jax")
def test_the_example_for_keras():
    def tried():
        import doctest

        import cifarkit.keras

        given = {"cifarkit": cifarkit, "train": cifarkit.load("synthetic").train}
        return doctest.testmod(cifarkit.keras, globs=given)

    assert in_new_process(tried, KERAS_BACKEND="jax") == [0, 1]
