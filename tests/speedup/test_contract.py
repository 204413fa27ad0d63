"""Unusual scripts behave as they do plainly, and neither hang, crash nor leak."""

import gc
import inspect
import io
import pickle
import random
import signal
import subprocess
import sys
import tracemalloc
import weakref

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import transforms as v1
from torchvision.datasets import CIFAR10
from torchvision.transforms import v2

from cifarkit._speedup.native import torch_generator
from cifarkit._speedup.pipelines import splitting
from cifarkit.compat.torchvision import explain, fast
from systems import needs_signals
from unchanged import counted, installed, outcomes, pil_images, seed_all, states, usual

pytestmark = pytest.mark.filterwarnings("ignore")


class Small(CIFAR10):
    def __init__(self, transform=None):
        self.data, self.targets = np.stack(pil_images()), list(range(12))
        self.transform, self.target_transform = transform, None

    def unchanged(self, image):
        return image


def erasing_in_place():
    stored = torch.full((3, 32, 32), 9, dtype=torch.uint8)
    erase = v1.RandomErasing(scale=(0.4, 0.6), inplace=True)
    pipeline = v1.Compose([erase, v1.ConvertImageDtype(torch.float32)])
    return [pipeline(stored).sum().item() for _ in range(9)]


def helper_patched_to_do_nothing_new():
    original, calls = v1.autoaugment._apply_op, []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            v1.autoaugment, "_apply_op", lambda *a, **k: calls.append(1) or original(*a, **k)
        )
        outcomes(v1.Compose([v1.TrivialAugmentWide()]))
    return len(calls)


def draft_of_an_unread_file():
    def smaller(image):
        image.draft("RGB", (8, 8))
        return image

    pil_images()[0].save(file := io.BytesIO(), "JPEG")
    pipeline = v1.Compose([v1.RandomHorizontalFlip(0), v1.Lambda(smaller), v1.ToTensor()])
    return pipeline(Image.open(file)).shape


def signatures():
    return [
        inspect.getfullargspec(f).args for f in (CIFAR10, CIFAR10.__getitem__, v1.Compose.__call__)
    ]


def item_inside_func_grad():
    data = Small(usual())
    data[0]
    return torch.func.grad(lambda weight: (data[0][0] * weight).sum())(torch.ones(())).item()


def mean_unfrozen_later():
    mean = torch.nn.Parameter(torch.zeros(3), requires_grad=False)
    pipeline = v1.Compose([v1.ToTensor(), v1.Normalize(mean, 1.0)])
    pipeline(pil_images()[0])
    mean.requires_grad_()
    return pipeline(pil_images()[0]).requires_grad


def transform_that_edits_the_list():
    def choose(image):
        pipeline.transforms[1:] = [v1.CenterCrop(random.randint(8, 10))] * random.randrange(3)
        return image

    pipeline = v1.Compose([choose, v1.CenterCrop(32)])
    return [pipeline(image).size for image in pil_images()]


def transform_that_changes_the_default_dtype():
    def widen(image):
        torch.set_default_dtype(torch.float64)
        return image

    try:
        return v1.Compose([v1.RandomInvert(), widen, v1.ToTensor()])(pil_images()[0]).dtype
    finally:
        torch.set_default_dtype(torch.float32)


def class_that_borrows_the_call():
    class Mine:
        transforms = (v1.ToTensor(),)
        __call__ = v1.Compose.__call__

    return Mine()(pil_images()[0]).shape


def input_resized_afterwards():
    given = torch.zeros(3, 32, 32, dtype=torch.uint8)
    v1.Compose([v1.ConvertImageDtype(torch.float32)])(given)
    return given.resize_(3, 64, 64).shape


def closed_image():
    (closed := pil_images()[0]).close()
    with pytest.raises(ValueError, match="closed"):
        v1.Compose([v1.RandomCrop(20)])(closed)


def arguments_that_are_equal_but_not_the_same():
    pipelines = [v1.Compose([v1.ToTensor(), v1.Normalize(1, std)]) for std in (1, 1.0, -1, -2)]
    pipelines += [v1.Compose([v1.ToTensor(), v1.RandomErasing(1, value=x)]) for x in (0.0, -0.0)]
    return [*map(outcomes, pipelines)]


def items_inside_torch_compile():
    torch.compiler.reset()
    data = Small(usual())
    data[0]
    batches = iter(torch.utils.data.DataLoader(data, 2))
    steps = lambda k: next(batches)[0].sum(), lambda k: data[k][0].sum()
    return [torch.compile(step, backend="eager")(k).item() for step in steps for k in range(2)]


@pytest.mark.parametrize(
    "script",
    [
        erasing_in_place,
        helper_patched_to_do_nothing_new,
        draft_of_an_unread_file,
        signatures,
        item_inside_func_grad,
        mean_unfrozen_later,
        transform_that_edits_the_list,
        transform_that_changes_the_default_dtype,
        class_that_borrows_the_call,
        input_resized_afterwards,
        closed_image,
        arguments_that_are_equal_but_not_the_same,
        items_inside_torch_compile,
    ],
)
def test_the_script_sees_no_difference(script):
    seed_all(0)
    expected = script(), states()
    with installed():
        seed_all(0)
        assert (script(), states()) == expected


def test_no_object_of_the_users_is_kept_alive():
    data, mean = Small(), torch.zeros(3)
    data.transform = v1.Compose([v1.Lambda(data.unchanged), v1.ToTensor(), v1.Normalize(mean, 1)])
    with installed(), counted() as ran:
        data[0]
    references = [*map(weakref.ref, (data, mean, data.transform, *data.transform.transforms))]
    del data, mean
    gc.collect()
    assert ran[""] == 2
    assert [reference() for reference in references] == [None] * 6


def test_a_large_tensor_in_a_transform_is_not_read():
    whiten = v1.LinearTransformation(torch.eye(3072), torch.zeros(3072))
    per_pixel = v1.Normalize(0, 1)
    per_pixel.table = torch.zeros(2**22)
    tracemalloc.start()
    try:
        fast(v1.Compose([v1.ToTensor(), per_pixel, whiten]))(pil_images()[0])
        assert tracemalloc.get_traced_memory()[1] < 2**23
    finally:
        tracemalloc.stop()


def test_an_item_can_be_read_in_the_middle_of_another(monkeypatch):
    """A signal handler can do that, at the moment when the RNG's lock is held."""
    data, inner = Small(v1.Compose([v1.RandomHorizontalFlip(1 - 1e-6)])), []
    expected = [data[0][0], data[1][0]]
    discard = torch_generator.default_generator().discard
    advance = discard[1]

    def interrupted():
        discard[1] = advance
        inner.append(data[1][0])
        advance()

    with installed():
        data[0]
        monkeypatch.setitem(discard, 1, interrupted)
        assert [data[0][0], *inner] == expected


@needs_signals
def test_a_handlers_exception_during_a_self_check_reaches_the_script(monkeypatch):
    def time_is_up(*_):
        raise TimeoutError

    def interrupted(*arguments):
        signal.raise_signal(signal.SIGUSR1)
        return run(*arguments)

    run, previous = splitting._run, signal.signal(signal.SIGUSR1, time_is_up)
    monkeypatch.setattr(
        splitting, "_run", lambda *a: monkeypatch.setattr(splitting, "_run", run) or interrupted(*a)
    )
    try:
        with pytest.raises(TimeoutError):
            fast(usual())(pil_images()[0])
    finally:
        signal.signal(signal.SIGUSR1, previous)


@needs_signals  # As with signals, Windows lacks symbolic links by default.
def test_torchvision_under_a_relative_path_and_torch_without_its_deprecated_function():
    code = """
import importlib.util, os, sys, torch
os.symlink(os.path.dirname(importlib.util.find_spec("torchvision").origin), "torchvision")
sys.path.insert(0, "./")
from torchvision import transforms as T
if hasattr(torch.compiler, "is_dynamo_compiling"):
    vars(torch._utils).pop("is_compiling", None)
from cifarkit.compat.torchvision import explain
print(explain(T.ToTensor()))
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout.split()[-2:] == ["ToTensor", "yes"], done.stderr


class OwnToTensor(v1.ToTensor):
    pass


@pytest.mark.parametrize(
    "transforms",
    [
        [v1.RandomHorizontalFlip(), OwnToTensor(), v1.Normalize(0.5, 0.2)],
        [lambda image: v1.functional.to_tensor(image), v1.RandomCrop(9), v2.Normalize([0], [1])],
        [v1.Compose([v1.RandomCrop(9), v1.GaussianBlur(3)]), v1.Grayscale(), v1.ToTensor()],
    ],
)
def test_explain_gives_the_reasons_of_the_report(transforms):
    pipeline = v1.Compose(transforms)
    with counted() as ran:
        fast(pipeline)(pil_images()[0])
    rows = [line.split(None, 2) for line in explain(pipeline).splitlines()]
    assert {row[2] for row in rows if row[1:2] == ["no"]} == ran.keys() - {""}


def test_a_pickle_of_fast_from_an_earlier_release_opens():
    old = b"ccifarkit._scripts.fast\nFast\n(ctorchvision.transforms.transforms\nToTensor\n)RtR."
    assert outcomes(pickle.loads(old)) == outcomes(v1.ToTensor())
