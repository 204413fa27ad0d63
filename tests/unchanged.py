"""Pipelines as users' scripts have them, and all that a script could see of their results."""

import hashlib
import random
from contextlib import contextmanager, suppress

import numpy as np
import torch
from PIL import Image, ImageOps
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import InterpolationMode, v2

import cifarkit
from cifarkit._speedup.core.stats import stats
from cifarkit._speedup.pipelines import payoff
from pipelines import FILTERS, MODES, hard_images

MEAN, STD = (0.49, 0.48, 0.45), (0.25, 0.24, 0.26)


@contextmanager
def installed():
    cifarkit.compat.install()
    try:
        yield
    finally:
        cifarkit.compat.uninstall()


@contextmanager
def counted():
    """Gives a dict that afterwards has how many transforms ran for each reason. "" is native."""
    before, found = stats.snapshot(), {}
    yield found
    for key, count in (stats.snapshot() - before).items():
        if not key.is_call:
            found[key.reason] = found.get(key.reason, 0) + count * (key.end - key.start)


def seed_all(seed):
    torch.manual_seed(seed), np.random.seed(seed), random.seed(seed)


def states():
    parts = torch.get_rng_state().numpy().tobytes(), np.random.get_state(), random.getstate()
    return hashlib.sha256(
        repr((parts[0], parts[1][1].tobytes(), *parts[1][2:], parts[2])).encode()
    ).hexdigest()


def describe(result):
    if isinstance(result, list | tuple):
        return [type(result).__name__, *map(describe, result)]
    if isinstance(result, torch.Tensor):
        memory = result.stride(), result.storage_offset(), result.untyped_storage().nbytes()
        details, array = (result.dtype, memory, result.is_inference()), result.numpy()
    elif isinstance(result, Image.Image):
        array, details = np.asarray(result), (result.mode, result.info, result.readonly)
    else:
        details, array = np.asarray(result).strides, np.asarray(result)
    return repr((type(result), array.shape, details, hashlib.sha256(array.tobytes()).hexdigest()))


def outcome(transform, image):
    """Returns the result or the exception, what became of the input, and the generators' states."""
    try:
        result = transform(image)
        seen = describe(result), result is image
    except Exception as error:
        seen = type(error).__name__, False
    return [*seen, describe(image), states()]


def pil_images(height=32, width=32):
    return [Image.fromarray(each.transpose(1, 2, 0)) for each in hard_images(height, width)]


# ---- Users' own steps ----


class Cutout:
    """Works in place, and draws from NumPy."""

    def __call__(self, image):
        y, x = np.random.randint(8, size=2).tolist()
        if isinstance(image, Image.Image):
            image.paste((1, 2, 3), (x, y, x + 5, y + 4))
        else:
            image[:, y : y + 4, x : x + 5] = 0
        return image


class Shrink:
    """Changes the size, and draws from Python."""

    def __call__(self, image):
        lost = random.randrange(2)
        if isinstance(image, Image.Image):
            return image.crop((0, lost, image.width, image.height))
        return image[:, lost:]


class Coin:
    """Draws from torch."""

    def __call__(self, image):
        if torch.randn(1) > 0:
            return image
        return ImageOps.mirror(image) if isinstance(image, Image.Image) else image.flip(-1)


class LazyFlip(v1.RandomHorizontalFlip):
    def forward(self, image):
        return super().forward(image) if torch.rand(1) < 0.5 else image


class TwoViews:
    def __init__(self, view):
        self.view = view

    def __call__(self, image):
        return [self.view(image), self.view(image)]


def random_script(seed):
    """Returns a pipeline of any steps, and a function that makes its inputs."""
    rng = np.random.default_rng(seed)

    def pick(*options):
        return options[rng.integers(len(options))]

    home = pick(v1, v2)

    def t():
        return home if rng.random() < 0.85 else pick(v1, v2)

    def style():
        return {"interpolation": InterpolationMode(pick(*FILTERS)), "fill": pick(0, 7, (1, 2, 3))}

    def own():
        return pick(Cutout, Shrink, Coin, LazyFlip, lambda: v1.Lambda(Coin()))()

    def moving():
        size = pick(32, 32, (20, 45), 9)
        return pick(
            lambda: t().RandomHorizontalFlip(pick(0.5, 0.1, 1)),
            lambda: t().RandomVerticalFlip(),
            lambda: t().RandomCrop(size, pick(4, (3, 0), None), True, pick(0, 9), pick(*MODES)),
            lambda: t().CenterCrop(size),
            lambda: t().Pad(pick(0, 2, (1, 2, 3, 4)), pick(0, 9), pick(*MODES)),
            lambda: t().RandomErasing(
                0.7, value=pick(0, 3, (1, 2, 0.5), "random"), inplace=pick(0, 1)
            ),
        )()

    def colouring():
        return pick(
            lambda: t().ColorJitter(*rng.random(3) * pick(0, 1, 1), rng.random() / 2),
            lambda: pick(t().RandomGrayscale, t().RandomInvert, t().RandomEqualize)(0.6),
            lambda: pick(t().RandomAutocontrast(), t().Grayscale(pick(3, 3, 1))),
            lambda: t().RandomSolarize(pick(128, 99.5)),
            lambda: t().RandomPosterize(int(rng.integers(9))),
            lambda: t().RandomAdjustSharpness(1.7),
            lambda: t().RandomRotation(pick(30, (90, 90)), center=pick(None, (3, 9)), **style()),
            lambda: t().RandomAffine(
                20, pick(None, (0.1, 0.2)), (0.8, 1.2), pick(None, 9), **style()
            ),
            lambda: pick(t().RandAugment, t().TrivialAugmentWide, t().AutoAugment)(**style()),
            lambda: pick(t().GaussianBlur(3), t().RandomPerspective()),
            lambda: t().Resize(pick(32, 40, (9, 70)), style()["interpolation"], antialias=True),
            lambda: t().RandomResizedCrop(pick(32, (17, 40)), (0.3, 1), antialias=True),
            lambda: t().RandomApply([any_step(), any_step()], 0.7),
            lambda: t().RandomChoice([any_step(), any_step()]),
            lambda: t().Compose([any_step(), any_step()]),
        )()

    def any_step():
        return pick(moving, colouring, colouring, colouring, colouring, own)()

    def some(*makers):
        return [pick(*makers)() for _ in range(rng.integers(3))]

    kind = pick(*["pil_image"] * 4, "array", "chw", "tensor")
    to_bytes = pick(v1.PILToTensor, v2.ToImage)() if kind == "pil_image" else v2.ToImage()
    steps = [t().ToPILImage()] if kind != "pil_image" and rng.random() < 0.5 else []
    steps += [any_step() for _ in range(rng.integers(4))] if steps or kind == "pil_image" else []
    ending = pick("pil_image", "ToTensor", "ToTensor", "bytes", "ToDtype", "ToDtype")
    if ending == "ToTensor":
        steps += [v1.ToTensor()]
    elif ending != "pil_image":
        steps += [to_bytes, *some(moving, moving, colouring, own)]
    if ending == "ToDtype":
        steps += [
            pick(v2.ToDtype(torch.float32, pick(1, 1, 0)), v1.ConvertImageDtype(torch.float32))
        ]
    if ending in ("ToTensor", "ToDtype"):
        normalize = t().Normalize(pick(MEAN, np.array(MEAN), (120, 0, 0)), STD, pick(True, False))
        steps += [*some(moving, moving, own), normalize, *some(moving, moving, own)]
    pipeline = home.Compose(steps or [own()])
    size = pick((32, 32), (32, 32), (21, 45), (96, 96))

    def inputs():
        chw = hard_images(*size)
        return {
            "pil_image": pil_images(*size),
            "array": [each.transpose(1, 2, 0).copy() for each in chw],
            "chw": [each.transpose(1, 2, 0) for each in chw],
            "tensor": list(torch.from_numpy(chw)),
        }[kind]

    return pipeline, inputs


def mixed_script(seed):
    """Returns a pipeline of v1 and v2 transforms on tensors, and a function that makes its inputs.

    v1 turns a `tv_tensors.Image` into a plain tensor, and some of v2 then treats it differently.
    """
    rng = np.random.default_rng(seed)

    def pick(*options):
        return options[rng.integers(len(options))]

    def by_class(*options):
        keys = pick(tv_tensors.Image, tv_tensors.Image, torch.Tensor), "others"
        return {key: pick(*options) for key in keys[: pick(1, 2, 2, 2, 2)]}

    def moving():
        t, p = pick(v1, v1, v2), pick(0.5, 0.02, 0.98, 1)
        return pick(
            lambda: pick(t.RandomHorizontalFlip, t.RandomVerticalFlip, t.RandomInvert)(p),
            lambda: pick(t.Pad(2), t.CenterCrop(20), t.RandomCrop(16, 2), t.RandomErasing(p)),
            lambda: v2.Pad(1, by_class(0, 9)),
        )()

    def converting():
        return pick(
            lambda: v2.ToDtype(by_class(torch.float32, torch.uint8, None), pick(True, False)),
            lambda: v2.ToDtype(by_class(torch.float32, None), pick(True, True, False)),
            lambda: v2.ToDtype(torch.float32, pick(True, False)),
            lambda: pick(v2.ToPureTensor, v2.ToImage)(),
            lambda: pick(v1, v2).ConvertImageDtype(torch.float32),
        )()

    steps = [pick(v2.ToImage, v2.ToImage, v2.ToImage, v2.PILToTensor)()]
    for _ in range(rng.integers(1, 3)):
        steps += [moving() for _ in range(rng.integers(3))]
        steps += [converting() for _ in range(rng.integers(1, 3))]
    steps += pick([], [v2.ToPureTensor()], [v2.ToImage()], [pick(v1, v2).Normalize(MEAN, STD)])
    are_wrapped = pick(False, False, True)

    def inputs():
        return [*map(v2.ToImage(), pil_images(21, 45))] if are_wrapped else pil_images(21, 45)

    return pick(v1, v2).Compose(steps), inputs


def odd_script(seed):
    """Returns a pipeline of v1 and v2 with odd but legal arguments, and a maker of its inputs."""
    rng = np.random.default_rng(seed)

    def pick(*options):
        return options[rng.integers(len(options))]

    def numbers(*values):
        return pick(tuple, list, np.array, torch.tensor)(values)

    def chance():
        return pick(0, 1, True, 1.0, 1e-9, np.float32(0.3), np.float64(0.5))

    def on_pil():
        t, fill = pick(v1, v2), pick(0, 255, 7.0, (1, 2, 3), [9], [4, 5, 6])
        size = pick(1, [7], (9,), [3, 30], torch.Size([5, 8]), (40, 1))
        style = {"interpolation": pick(0, 2, 3, InterpolationMode.BILINEAR), "fill": fill}
        return pick(
            lambda: pick(t.RandomHorizontalFlip, t.RandomGrayscale, t.RandomEqualize)(chance()),
            lambda: t.RandomCrop(size, pick(0, [2], (0, 9), [1, 0, 30, 2]), True, fill),
            lambda: t.Pad(pick(-1, [0], (3, -2), 25), fill, pick(*MODES)),
            lambda: t.CenterCrop(pick(size, 7.9, 70)),
            lambda: t.Resize(pick(size, 11), style["interpolation"], pick(None, None, 12)),
            lambda: t.RandomResizedCrop(
                size, pick((1, 1), (0, 0.01), [2, 3]), pick((1, 1), [9, 9])
            ),
            lambda: t.RandomRotation(pick(0, 720, (-90, -90), [180, 180]), **style),
            lambda: t.RandomAffine(0, pick((0, 0), [1, 1]), pick(None, (9, 9)), 89, **style),
            lambda: t.ColorJitter(pick(0, (0, 0), 5), pick(0, [1, 1]), pick(0, 2), pick(0, 0.5)),
            lambda: t.RandomSolarize(pick(0, 255, 256, -1, 0.5, np.int64(9)), chance()),
            lambda: t.RandomPosterize(pick(0, 8, True), chance()),
            lambda: t.RandomAdjustSharpness(pick(0, 1, 50), chance()),
            lambda: t.RandAugment(pick(0, 1, 5), pick(0, 1), pick(2, 31), **style),
            lambda: t.RandomApply(pick(list, tuple, torch.nn.ModuleList)([t.RandomInvert()]), 0.5),
            lambda: v2.RandomChoice([v1.RandomInvert(1), t.Grayscale(3)], pick([0, 3], [1e-9, 1])),
            lambda: t.Compose((made(on_pil),)),
        )()

    def on_floats():
        t = pick(v1, v2)
        return pick(
            lambda: t.Normalize(numbers(*pick((0,), (1, 2, 3), MEAN)), numbers(pick(-1, 1e-30, 9))),
            lambda: t.RandomErasing(
                chance(), pick((0, 0), (0.9, 1), (0.4, 0.6)), inplace=pick(0, 1)
            ),
            lambda: t.RandomErasing(1, value=pick(-0.0, [5], (1e30, 0, -1), True)),
            lambda: t.RandomVerticalFlip(chance()),
        )()

    def made(make):
        while True:  # Which arguments are legal depends on the version of torchvision.
            with suppress(TypeError, ValueError):
                return make()

    to_floats = pick([v1.ToTensor()], [v2.ToImage(), v2.ToDtype(torch.float32, True)])
    transforms = [made(on_pil) for _ in range(rng.integers(1, 4))]
    transforms += pick([], [*to_floats, *(made(on_floats) for _ in range(rng.integers(3)))])
    size = pick((32, 32), (21, 45), (13, 9))
    return pick(v1, v2).Compose(transforms), lambda: pil_images(*size)


def float_script(seed):
    """Returns a pipeline on float tensors of any layout and values, and a maker of its inputs."""
    rng = np.random.default_rng(seed)

    def pick(*options):
        return options[rng.integers(len(options))]

    def on_floats():
        t, inplace = pick(v1, v2), pick(False, False, False, True)
        scale = pick((0.02, 0.33), (0.02, 0.33), (0.9, 1), (0, 0))
        return pick(
            t.Normalize(pick(MEAN, [0.1], (0, -3, 1)), pick(STD, [3], (1e-30, 1, 1e30)), inplace),
            t.RandomErasing(pick(0.5, 1), scale, value=pick(0, -0.0, (1, 2, 0.1)), inplace=inplace),
            pick(v2.ToImage(), v2.ToPureTensor(), v2.ToDtype(torch.float32, True), Cutout()),
            pick(t.RandomErasing(), t.RandomHorizontalFlip(), v2.ToDtype(torch.float64)),
        )

    steps = [on_floats() for _ in range(pick(0, 1, 1, 2, 3))]
    if not steps or rng.random() < 0.2:
        steps += [pick(v1, v2).ToPILImage(pick(None, None, "RGB", "HSV"))]
        steps += pick([], [v1.ToTensor()], [v1.RandomCrop(9, 2), v1.ToTensor(), on_floats()])
    size = pick((32, 32), (21, 45), (1, 7))
    arrange = pick(
        *(torch.clone, torch.clone, tv_tensors.Image),
        lambda image: image.permute(1, 2, 0).contiguous().permute(2, 0, 1),
        pick(lambda x: x[..., 1::2], lambda x: x.mT, lambda x: x[:1].expand(3, -1, -1)),
    )

    def inputs():
        images = [each / 255 for each in torch.from_numpy(hard_images(*size))]
        noise = torch.from_numpy(np.random.default_rng(seed).random((3, *size), np.float32))
        for odd in (0.5, -0.0, 1e-42, -0.003, -0.5, 1.003, 256 / 255, 7, np.inf, np.nan):
            images.append(noise.clone())
            images[-1][0, 0, 1] = odd
        return [*map(arrange, images)]

    return pick(v1, v2).Compose(steps), inputs


class Counted:
    """Its results show any call that a plain run does not make."""

    calls = 0

    def __call__(self, image):
        self.calls += 1
        return v1.functional.vflip(image) if self.calls % 2 else image


def branching_script(seed):
    """Returns a pipeline with the user's code in random containers, and a maker of its inputs."""
    rng = np.random.default_rng(seed)

    def pick(*options):
        return options[rng.integers(len(options))]

    def native():
        t = pick(v1, v2)
        return pick(t.RandomHorizontalFlip(), t.RandomCrop(20, 4), t.RandomInvert(), t.Pad(0))

    def container():
        t, blur = pick(v1, v2), v1.GaussianBlur(3)
        own = pick(Counted(), Counted(), Cutout(), Shrink(), Coin(), v1.Lambda(Counted()), blur)
        body = pick([own], (own,), [native(), own], [t.Compose([own])], [t.RandomApply([own])])
        weights = [2, *[1] * len(body)]
        return pick(
            t.RandomApply(body, pick(0, 0.3, 0.5, 1)),
            t.RandomApply(pick(body, torch.nn.ModuleList([blur]))),
            pick(t, v2).RandomChoice([v1.RandomInvert(1), *body], pick(None, weights)),
        )

    steps = [pick(native, container)() for _ in range(rng.integers(1, 5))]
    if rng.random() < 0.7:
        steps += [v1.ToTensor(), *pick([], [container()], [Cutout(), container()])]
        steps += pick([], [v1.RandomErasing(), container()], [v1.Normalize(MEAN, STD)])
    return pick(v1, v2).Compose(steps), lambda: pil_images(21, 45)


def edit(pipeline, seed):
    """Makes one of the changes that scripts make between epochs."""
    steps = pipeline.transforms
    step = steps[seed % len(steps)]
    if hasattr(step, "p") and not hasattr(step, "transforms"):
        step.p = 0.9
    elif isinstance(getattr(step, "mean", None), list | np.ndarray):
        step.mean[-1] += 1
    elif isinstance(getattr(step, "transforms", None), list):
        step.transforms[0] = v1.RandomVerticalFlip()
    elif seed % 2:
        steps.insert(0, v1.RandomVerticalFlip())
    else:
        pipeline.transforms = steps[:-1] or steps


def trace(seed, wrap=lambda pipeline: pipeline, script=random_script):
    """Returns all that happens in a random script, before an edit and after it."""
    pipeline, inputs = script(seed)
    transform = wrap(pipeline)
    seed_all(seed)
    found = [outcome(transform, image) for image in inputs()]
    edit(pipeline, seed)
    return found + [outcome(transform, image) for image in inputs()]


class Traces(torch.utils.data.Dataset):
    """Has a row for each of several random scripts. An item is all that happens to its images."""

    def __init__(self, seeds):
        self.seeds, self.pipelines = seeds, [random_script(seed)[0] for seed in seeds]

    def __len__(self):
        return len(self.pipelines)

    def __getitem__(self, index):
        payoff.IS_IGNORED = True  # A spawned worker has not run conftest.py.
        images = random_script(self.seeds[index])[1]()
        with counted() as steps:
            found = [outcome(self.pipelines[index], image) for image in images]
        return found, steps.get("", 0)


def usual(t=v1):
    steps = [t.RandomCrop(32, 4), t.RandomHorizontalFlip(), v1.ToTensor()]
    return t.Compose([*steps, t.Normalize(torch.tensor(MEAN), list(STD))])


def outcomes(transform, images=None):
    seed_all(0)
    return [outcome(transform, image) for image in images or pil_images()]


def same_both_ways(make, images=pil_images):
    """Asserts that, and returns the steps that went each way."""
    expected = outcomes(make(), images())
    with installed(), counted() as steps:
        assert outcomes(make(), images()) == expected
    return steps
