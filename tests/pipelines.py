"""Images and pipelines for testing the transforms, and a way to run one transform at any size."""

import hashlib

import numpy as np

from cifarkit import Augment
from cifarkit import transforms as T
from cifarkit._batches.kernels import cpu
from cifarkit._batches.transforms.image_spec import ImageSpec
from cifarkit._batches.transforms.instructions import Op
from cifarkit._batches.transforms.program import Samples
from cifarkit._batches.transforms.program_builder import ProgramBuilder
from cifarkit._batches.transforms.rng import CounterRng

FILTERS = ["nearest", "bilinear", "bicubic"]
MODES = ["constant", "edge", "reflect", "symmetric"]


def hard_images(height, width):
    """Noisy, smooth, flat, mostly white, two-valued, dim and grey images, as (N, 3, H, W)."""
    rng = np.random.default_rng([height, width])
    noise = rng.integers(0, 256, (12, 3, height, width), np.uint8)
    y, x = np.indices((height, width))
    noise[3] = [x * 255 // width, y * 255 // height, (x + 3 * y) % 256]
    noise[4], noise[5], noise[6] = 0, 255, np.reshape([200, 31, 90], (3, 1, 1))
    noise[7][:, rng.random((height, width)) < 0.9] = 255
    noise[8] = (noise[8] > 127) * 255
    noise[9] = noise[9] // 23 + 100
    noise[10] = noise[10, 0]
    noise[11] = noise[11] // 4 + noise[3] // 2
    return noise


def samples(count, seed=0):
    return Samples.of(seed, 0, np.arange(count), np.arange(count))


def program_of(transform, spec):
    out = ProgramBuilder()
    transform._draw(out, CounterRng(out, 0), spec)
    return out.build()


def drawn(count, write, seed=0):
    """An array for each of the numbers that `write` makes with a step's rng."""
    out = ProgramBuilder()
    for number in write(CounterRng(out, 0)):
        out.emit(Op.BRIGHTNESS, number)
    return cpu.kernel_for(out.build()).draw(samples(count, seed))[..., 1].T


def uniforms(count, *ranges):
    return drawn(count, lambda rng: [rng.uniform(*each) for each in ranges])


def instructions(transform, count, size=(32, 32), seed=0, **spec):
    """Every image's first instruction, then every image's second, and so on."""
    program = program_of(transform, ImageSpec(*size, **spec))
    return cpu.kernel_for(program).draw(samples(count, seed)).swapaxes(0, 1)


def apply(transform, images, kernel=None, seed=0):
    """The step's bytes. They must be the same from every kernel, unless one is named."""
    spec = ImageSpec(*images.shape[2:], stays_uint8=True)
    size, program, results = transform._output_spec(spec).size, program_of(transform, spec), []
    for name in [kernel] if kernel else cpu.KERNELS:
        results.append(np.empty((len(images), 3, *size), np.uint8))
        made = cpu.KERNELS[name](program, cpu.UINT8.with_size(size))
        made.draw_and_render(
            results[-1:], images, np.arange(len(images)), samples(len(images), seed)
        )
        assert np.array_equal(results[-1], results[0]), f"the {name} kernel differs on {transform}"
    return results[0]


def digest(batches):
    sha = hashlib.sha256()
    for images, *rest in batches:
        for array in (*(images if isinstance(images, tuple) else [images]), *rest):
            sha.update(np.ascontiguousarray(array).data)
    return sha.hexdigest()[:16]


def simclr(t=T):
    jitter = t.RandomApply([t.ColorJitter(0.4, 0.4, 0.4, 0.1)], p=0.8)
    crop = t.RandomResizedCrop(32, scale=(0.2, 1.0))
    return t.Compose([crop, t.RandomHorizontalFlip(), jitter, t.RandomGrayscale(p=0.2)])


def random_pipeline(seed, floats=True):
    """Any transforms, at any sizes, with any arguments."""
    rng = np.random.default_rng(seed)

    def pick(*options):
        return options[rng.integers(len(options))]

    def size():
        side = pick(*[lambda: 32] * 3, *[lambda: int(rng.integers(1, 70))] * 4, lambda: 130)
        return side(), side()

    def style():
        return {"interpolation": pick(*FILTERS), "fill": pick(0, rng.integers(0, 256, 3).tolist())}

    def keeping_the_size():
        return pick(
            lambda: pick(T.RandomHorizontalFlip, T.RandomVerticalFlip, T.RandomInvert)(),
            lambda: pick(T.RandomAutocontrast, T.RandomEqualize, T.RandomGrayscale)(0.7),
            lambda: T.RandomRotation(180, center=pick(None, (3, 9.5)), **style()),
            lambda: T.RandomAffine(
                pick(0, 40), (0.3, 0.2), (0.5, 2), pick(0, (-9, 30, 5, 20)), **style()
            ),
            lambda: T.ColorJitter(*rng.random(3) * 1.5, rng.random() / 2),
            lambda: pick(
                T.RandomSolarize(rng.random() * 256), T.RandomPosterize(int(rng.integers(9)))
            ),
            lambda: T.RandomAdjustSharpness(rng.random() * 4),
            lambda: T.AutoAugment(pick(*T.AutoAugmentPolicy), **style()),
            lambda: pick(T.RandAugment, T.TrivialAugmentWide, T.AugMix)(**style()),
            lambda: pick(T.Policy.fixmatch(), T.Policy.timm("rand-m7-mstd3-n3-p0.9", **style())),
            lambda: T.Policy(
                [T.Operation("Cutout", 0, 20), T.Operation("AddThenSolarize", -90, 90)]
            ),
            lambda: T.Cutout((0, 20), fill=9, place=pick("anywhere", "fixmatch"), p=0.8),
            lambda: T.RandomApply([keeping_the_size(), keeping_the_size()]),
            lambda: T.RandomChoice([keeping_the_size(), keeping_the_size()], [1, 2]),
        )()

    def resizing(to):
        return pick(
            lambda: T.Resize(to, pick(*FILTERS)),
            lambda: T.RandomResizedCrop(to, interpolation=pick(*FILTERS)),
            lambda: T.RandomCrop(to, int(rng.integers(40)), True, 7, pick(*MODES)),
            lambda: T.CenterCrop(to),
            lambda: T.RandomChoice(
                [[resizing(size()), keeping_the_size(), resizing(to)], resizing(to)]
            ),
        )()

    def on_uint8():
        transforms, now = [], (32, 32)
        for _ in range(rng.integers(1, 5)):
            if rng.random() < 0.35:
                transforms.append(resizing(now := size()))
                transforms += pick([], [T.RandomHorizontalFlip()])
            elif rng.random() < 0.15:
                transforms.append(
                    T.GaussianBlur([int(rng.integers(min(n, 6))) * 2 + 1 for n in now[::-1]])
                )
            else:
                transforms.append(keeping_the_size())
        return transforms

    if not floats:
        return [*on_uint8(), pick(T.RandomErasing(value=(1, 2, 3)), T.Cutout(9))]
    erasing = [T.RandomErasing(0.7, value=pick(0, "random", (0.1, -2, 1e-6))) for _ in range(2)]
    mixing = pick(T.MixUp(), T.CutMix(), T.RandomApply([T.RandomChoice([T.MixUp(), T.CutMix()])]))
    on_floats = [transform for transform in (erasing[0], mixing, erasing[1]) if rng.random() < 0.5]
    on_floats.insert(
        rng.integers(len(on_floats) + 1), T.Normalize(rng.random(3), rng.random(3) + 0.1)
    )
    if seed % 4 == 3:  # A container that holds transforms on uint8 beside one on floats.
        moves = T.RandomVerticalFlip(), T.RandomCrop(32, 3, padding_mode="edge")
        either = T.RandomChoice([moves[0], erasing[0], T.RandomApply([moves[1], erasing[1]])])
        numbers = T.Normalize(0.5, 0.25)
        return [
            keeping_the_size(),
            T.ToTensor(),
            *pick([either, numbers], [numbers, either]),
            mixing,
        ]
    if rng.random() < 0.2:
        return [keeping_the_size(), T.Views(on_uint8(), on_uint8()), T.MixUp()]
    return [*on_uint8(), *on_floats]


_CROP_AND_FLIP = [T.RandomCrop(32, padding=4), T.RandomHorizontalFlip()]
_DEIT = [
    T.RandomResizedCrop((72, 56), interpolation="bicubic"),
    T.Policy.timm("rand-m9-mstd0.5-inc1"),
    T.RandomErasing(0.25, value="random"),
    T.RandomChoice([T.MixUp(alpha=0.8), T.CutMix()]),
]
_THE_REST = [
    T.Pad(3, padding_mode="symmetric"),
    T.RandomAffine(30, (0.1, 0.2), (0.8, 1.2), (-9, 9, 0, 5), "bilinear"),
    T.RandomApply([T.RandomRotation(90, "bicubic"), T.RandomVerticalFlip(), T.GaussianBlur(5)]),
    *(T.RandomSolarize(200), T.RandomPosterize(5), T.RandomInvert(), T.RandomAutocontrast()),
    *(T.RandomEqualize(), T.RandomAdjustSharpness(2), T.Resize(21), T.CenterCrop(20)),
    Augment(shift=2, flip=True, cutout=4),
]
# For each name: a pipeline, the loader's other options, and the digest of its batches.
PINNED = {
    "trivial": (
        [*_CROP_AND_FLIP, T.TrivialAugmentWide(), T.RandomErasing()],
        {},
        "108518a92ee8d019",
    ),
    "policies": (
        [T.RandAugment(), T.AutoAugment("cifar10"), T.AugMix()],
        {"dtype": "uint8"},
        "9856feede01aa573",
    ),
    "simclr": (
        T.Views(simclr(), simclr()),
        {"dtype": "float16", "layout": "NHWC"},
        "53ff441667adc3c1",
    ),
    "fixmatch": (
        [T.Policy.fixmatch(), T.Cutout(16, fill=127, place="fixmatch")],
        {},
        "83c2384ccbba13c8",
    ),
    "deit": (_DEIT, {"normalize": "imagenet", "pad_last": True}, "537652340cdcbb20"),
    "the rest": (_THE_REST, {"normalize": "standard", "dtype": "float64"}, "dca64d5de5c68743"),
}
