import subprocess
import sys

import pytest


def python(code):
    return subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True)


@pytest.mark.parametrize("module", ["cifarkit", "cifarkit.compat.keras", "cifarkit.compat.chainer"])
def test_import_loads_no_third_party_package_but_numpy(module):
    added = python(
        f"import sys, numpy; before = set(sys.modules); import {module}\n"
        "print(*{m.split('.')[0] for m in set(sys.modules) - before} - sys.stdlib_module_names)"
    )
    assert set(added.stdout.split()) - {"numpy"} == {"cifarkit"}


def test_without_the_compiled_kernel_numpy_takes_over():
    done = python(
        "import sys; sys.modules['cifarkit._batches.kernels._native'] = None\n"
        "from cifarkit._cli.main import main; main(['demo'])"
    )
    assert ["kernel", "numpy"] in [line.split() for line in done.stdout.splitlines()]
    assert done.stderr.count("cifarkit has no C kernel") == 1


def test_the_suite_cannot_reach_a_host():
    # Only the event is raised: no socket is opened.
    with pytest.raises(pytest.fail.Exception, match="tried to reach"):
        sys.audit("socket.getaddrinfo", "host.invalid", 443, 0, 0, 0)
    assert python("import os; print(os.listdir(os.environ['CIFARKIT_SOURCES']))").stdout == "[]\n"


def test_every_transform_is_known_to_a_program_that_imports_only_cifarkit():
    python(
        "import cifarkit; from cifarkit._batches.transforms.base import TRANSFORMS\n"
        "known = set(TRANSFORMS)\n"
        "import cifarkit.transforms; assert known == set(TRANSFORMS), set(TRANSFORMS) - known"
    )
