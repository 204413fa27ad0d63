"""Our draws have torchvision's and timm's distributions. Each test also tries a wrong range."""

import random
from collections import Counter

import numpy as np
import pytest
from PIL import Image

from batches import DATASET
from cifarkit import Loader
from cifarkit import transforms as T
from cifarkit._batches.kernels import cpu
from cifarkit._batches.transforms.image_spec import Stage
from cifarkit._batches.transforms.instructions import Op
from pipelines import apply, drawn, hard_images, instructions
from systems import needs_unfused_pillow

stats = pytest.importorskip("scipy.stats")
torch = pytest.importorskip("torch")
theirs = pytest.importorskip("torchvision.transforms")
v2 = pytest.importorskip("torchvision.transforms.v2")

COUNT = 4000  # Of theirs. Ours cost next to nothing, so there are ten times as many.
IMAGE = hard_images(20, 32)[11]
PIL_IMAGE = Image.fromarray(IMAGE.transpose(1, 2, 0))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    random.seed(0)
    np.random.seed(0)


def alike_columns(ours, expected):
    """The smallest p-value of any column, and of the difference between any two neighbours."""
    tables = [np.round(np.array(each, float), 5) for each in (ours, expected)]
    tables = [np.hstack([each, np.round(np.diff(each), 5)]) for each in tables]
    return stats.ks_2samp(*tables, method="asymp").pvalue.min()


def alike_counts(ours, expected):
    """The p-value for how often each outcome occurs. The rare ones are counted together."""
    counts = Counter(ours), Counter(expected)
    common = [key for key, n in (counts[0] + counts[1]).items() if n >= 55]
    table = [
        [*(each[k] for k in common), each.total() - sum(each[k] for k in common)] for each in counts
    ]
    return stats.chi2_contingency(np.array(table)[:, np.any(table, axis=0)]).pvalue


def holds(compare, draw, expected, right, wrong):
    assert compare(draw(right), expected) > 1e-3
    assert compare(draw(wrong), expected) < 1e-6


def outputs(step):
    images = np.broadcast_to(IMAGE, (10 * COUNT, *IMAGE.shape))
    return [hash(image.tobytes()) for image in apply(step, images, cpu.IN_USE)]


def their_outputs(transform):
    pil_images = (np.asarray(transform(PIL_IMAGE)) for _ in range(COUNT))
    return [hash(pil_image.transpose(2, 0, 1).tobytes()) for pil_image in pil_images]


@pytest.mark.parametrize(
    ("make", "right", "wrong"),
    [
        (lambda t, x: t.RandomCrop((18, 32), x), (1, 2, 3, 4), (1, 2, 2, 4)),
        (lambda t, x: t.RandomCrop(x, None, True), 35, (35, 34)),
        *[
            (lambda t, x, name=name: getattr(t, f"Random{name}")(x), 0.3, 0.35)
            for name in ("HorizontalFlip", "VerticalFlip", "Grayscale", "Invert", "Equalize")
        ],
        (lambda t, x: t.RandomAutocontrast(x), 0.5, 0.45),
        (lambda t, x: t.RandomSolarize(99, x), 0.2, 0.25),
        (lambda t, x: t.RandomPosterize(3, x), 0.9, 0.85),
        (lambda t, x: t.RandomAdjustSharpness(2, x), 0.5, 0.55),
        (lambda t, x: t.RandomApply([t.RandomInvert(), t.RandomVerticalFlip()], x), 0.7, 0.8),
        (
            lambda t, x: t.RandomChoice([t.RandomInvert(1), t.RandomEqualize(), t.Pad(0)], x),
            [1, 2, 3],
            [1, 4, 3],
        ),
        (lambda t, x: t.TrivialAugmentWide(x), 31, 30),
        (lambda t, x: t.RandAugment(2, x), 9, 10),
        *[
            pytest.param(
                lambda t, x: t.AutoAugment(t.AutoAugmentPolicy(x)),
                *pair,
                marks=needs_unfused_pillow,
            )
            for pair in [("cifar10", "svhn"), ("imagenet", "cifar10"), ("svhn", "imagenet")]
        ],
    ],
)
def test_how_often_each_image_comes_out(make, right, wrong):
    expected = their_outputs(make(theirs, right))
    holds(alike_counts, lambda x: outputs(make(T, x)), expected, right, wrong)


@pytest.mark.parametrize(
    ("size", "right", "wrong"),
    [
        ((32, 32), ((0.08, 1), (3 / 4, 4 / 3)), ((0.15, 1), (3 / 4, 4 / 3))),
        ((20, 50), ((0.2, 1), (3 / 4, 4 / 3)), ((0.2, 1), (2 / 3, 3 / 2))),
        ((50, 20), ((0.7, 1), (0.5, 3)), ((0.7, 1), (0.55, 3))),  # Most tries fail.
    ],
)
def test_resized_crops(size, right, wrong):
    def boxes(ranges):
        (lines,) = instructions(T.RandomResizedCrop(8, *ranges), 10 * COUNT, size)
        return np.hstack([lines[:, 3:5], lines[:, 5:7] - lines[:, 3:5]])

    image = torch.empty(3, *size)
    expected = [theirs.RandomResizedCrop.get_params(image, *right) for _ in range(COUNT)]
    holds(alike_columns, boxes, expected, right, wrong)


@pytest.mark.parametrize(
    ("size", "right", "wrong"),
    [
        ((32, 32), (0.5, (0.02, 0.33), (0.3, 3.3)), (0.5, (0.02, 0.45), (0.3, 3.3))),
        ((9, 40), (0.8, (0.3, 0.9), (0.1, 2)), (0.8, (0.3, 0.9), (0.15, 2))),  # Most tries fail.
    ],
)
def test_erased_boxes(size, right, wrong):
    def boxes(arguments):
        (lines,) = instructions(T.RandomErasing(*arguments), 10 * COUNT, size, stage=Stage.FLOAT)
        sides = lines[:, 3:5] - lines[:, 1:3]
        return np.hstack([lines[:, 1:3], sides]) * (sides.min(axis=1, keepdims=True) > 0)

    def their_box():
        y, x = np.nonzero(theirs.RandomErasing(*right)(torch.ones(3, *size))[0].numpy() == 0)
        return (y[0], x[0], y[-1] - y[0] + 1, x[-1] - x[0] + 1) if len(y) else (0, 0, 0, 0)

    holds(alike_columns, boxes, [their_box() for _ in range(COUNT)], right, wrong)


def test_colour_jitter():
    def draws(arguments):
        slots = np.array(instructions(T.ColorJitter(*arguments), 10 * COUNT))
        ops = Op.BRIGHTNESS, Op.CONTRAST, Op.SATURATION, Op.HUE
        turns = np.array([(slots[:, :, 0] == op).argmax(axis=0) for op in ops])
        return np.vstack([turns, np.take_along_axis(slots[:, :, 1], turns, 0)]).T

    def their_draw():
        order, *factors, hue = step.get_params(
            step.brightness, step.contrast, step.saturation, step.hue
        )
        return *order.argsort().tolist(), *factors, int(hue * 255) % 256

    step = theirs.ColorJitter(*(right := (0.4, 1.5, (0.2, 0.3), 0.1)))
    holds(
        alike_columns,
        draws,
        [their_draw() for _ in range(COUNT)],
        right,
        (0.4, 1.5, (0.2, 0.3), 0.12),
    )


def test_rotations_and_affine_maps():
    def matrices(step):
        return instructions(step, 10 * COUNT, (20, 50))[0][:, 3:]

    inverse = theirs.functional._get_inverse_affine_matrix
    right = (-10, 30), (0.1, 0.3), (0.5, 1.5), (-5, 20, 0, 10)
    draws = (theirs.RandomAffine.get_params(*right, [50, 20]) for _ in range(COUNT))
    expected = [inverse([25, 10], *each) for each in draws]
    holds(
        alike_columns,
        matrices,
        expected,
        T.RandomAffine(*right),
        T.RandomAffine(*right[:3], (-5, 20, 0, 15)),
    )
    angles = (theirs.RandomRotation.get_params([-15, 15]) for _ in range(COUNT))
    expected = [inverse([25, 10], -angle, (0, 0), 1, (0, 0)) for angle in angles]
    holds(alike_columns, matrices, expected, T.RandomRotation(15), T.RandomRotation(18))


def test_blur():
    def sigmas(bounds):
        return np.sqrt(
            -0.5 / np.log(instructions(T.GaussianBlur(3, bounds), 10 * COUNT)[0][:, 3:4])
        )

    expected = [[theirs.GaussianBlur.get_params(0.1, 2)] for _ in range(COUNT)]
    holds(alike_columns, sigmas, expected, (0.1, 2), (0.1, 2.2))


@pytest.mark.parametrize(("right", "wrong"), [(0.1, 0.15), (1.0, 1.5), (20.0, 10)])
def test_mixing(right, wrong):
    def draws(kind):
        own = slice(1, 6 if kind is T.CutMix else 2)
        return lambda alpha: instructions(kind(alpha=alpha), 10 * COUNT, (20, 50))[0][:, own]

    image = [torch.empty(2, 3, 20, 50)]
    mixup, cutmix = v2.MixUp(alpha=right), v2.CutMix(alpha=right)
    shares = [[mixup.make_params(image)["lam"]] for _ in range(2 * COUNT)]
    holds(alike_columns, draws(T.MixUp), shares, right, wrong)
    boxes = (cutmix.make_params(image) for _ in range(4 * COUNT))
    expected = [(each["lam_adjusted"], *np.array(each["box"])[[1, 0, 3, 2]]) for each in boxes]
    holds(alike_columns, draws(T.CutMix), expected, right, wrong / 3)


def test_augmix(monkeypatch):
    def draws(arguments):
        links = instructions(T.AugMix(*arguments), 10 * COUNT).copy()
        is_weight = np.isin(links[..., 0], (Op.SUM_START, Op.SUM_ADD))
        weights = links[..., 1].T[is_weight.T].reshape(-1, 4).T
        links[is_weight | (links[..., 0] == Op.SUM_END)] = Op.SKIP
        factors = np.where(links[..., 0] == Op.CONTRAST, np.abs(links[..., 1] - 1), 0)
        counts = [(links[..., 0] == Op.WARP).sum(0), (links[..., 0] != Op.SKIP).sum(0)]
        return np.transpose([*weights, factors.sum(0), *counts])

    def their_draw():
        used.clear(), shares.clear()
        step(torch.zeros(3, 4, 4, dtype=torch.uint8))
        own, others = shares[0].tolist()
        warps = sum(name[:5] in ("Shear", "Trans", "Rotat") for name, _ in used)
        contrast = sum(abs(magnitude) for name, magnitude in used if name == "Contrast")
        return own, *(shares[1] * others).tolist(), contrast, warps, len(used)

    def sample(alphas):
        shares.append((sampled := torch._sample_dirichlet(alphas))[0])
        return sampled

    step, used, shares = theirs.AugMix(3, 3, -1, 0.7), [], []
    monkeypatch.setattr(step, "_sample_dirichlet", sample)
    monkeypatch.setattr(theirs.autoaugment, "_apply_op", lambda x, *op, **_: used.append(op) or x)
    expected = [their_draw() for _ in range(COUNT)]
    holds(alike_columns, draws, expected, (3, 3, -1, 0.7), (5, 3, -1, 0.7))
    assert alike_columns(draws((3, 3, -1, 1.2)), expected) < 1e-6


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("rand-m9-mstd0.5-inc1", "rand-m8-mstd0.5-inc1"),
        ("rand-m7-n3-mstd2-p0.8", "rand-m7-n3-mstd1-p0.8"),
        ("rand-m6-n3-mstd101-inc1-p1", "rand-m8-n3-mstd101-inc1-p1"),
    ],
)
def test_timms_policy(right, wrong):
    """An outcome is an operation, with its filter, and its argument in coarse steps."""
    timm = pytest.importorskip("timm.data.auto_augment")
    coarse = {"shear": 50, "translate": 30, "rotate": 0.5, "solarize": 0.1, "posterize": 1}

    def outcome(name, argument=0.0, resample=None):
        scale = coarse.get(name.split("_")[0], 15)
        return name, int(np.floor(argument * scale + 1e-4)), resample

    def our_outcome(op, *a):
        if op == Op.WARP:
            shifts = [("translate_x_rel", a[4] / 32), ("translate_y_rel", a[7] / 32)]
            moves = [("shear_x", a[3]), ("shear_y", a[5]), *shifts]
            turn = [("rotate", -np.degrees(np.arcsin(a[3])))] if a[3] and a[5] else []
            return outcome(*next((m for m in turn + moves if m[1]), ("still", 0)), int(a[0]) + 1)
        if op == Op.TONE:
            changes = [("solarize_add", a[0], a[1]), ("posterize", a[2], a[2] < 8)]
            name, argument, _ = next((c for c in changes if c[2]), ("solarize", a[3], True))
            return outcome(name, argument)
        names = {Op.SATURATION: "color", Op.AUTOCONTRAST: "auto_contrast"}
        return outcome(names.get(op, Op(op).name.lower()), a[0] * (Op.SKIP < op < Op.HUE))

    def ours(config):
        lines = np.concatenate(instructions(T.Policy.timm(config), 10 * COUNT)).tolist()
        return [our_outcome(*line) for line in lines]

    def record(name):
        def operation(image, argument=0.0, **options):
            is_warp = name.split("_")[0] in ("shear", "translate", "rotate")
            resample = int(timm._interpolation(options)) if is_warp else None
            known = (
                "solarize" if name == "invert" else "still" if is_warp and not argument else name
            )
            expected.append(outcome(known, argument, resample))

        return operation

    policy, expected = timm.rand_augment_transform(right, {}), []
    for op in policy.ops:
        op.aug_fn = record(op.aug_fn.__name__)
    for _ in range(COUNT):
        policy(None)
    expected += [outcome("skip")] * (COUNT * policy.num_layers - len(expected))
    holds(alike_counts, ours, expected, right, wrong)


def test_erasing_noise_is_standard_normal_and_never_repeats():
    step = T.RandomErasing(1, (0.9, 0.9), (1, 1), "random")
    ((images, _),) = Loader(DATASET, 50, seed=0, augment=step)
    noise = images[:, :, 2:30, 2:30].reshape(50, -1)
    assert stats.kstest(noise.ravel(), "norm").pvalue > 1e-3
    assert stats.kstest(noise.ravel(), "norm", (0, 1.05)).pvalue < 1e-6
    assert np.abs(np.corrcoef(noise) - np.eye(50)).max() < 0.1


def test_the_parts_and_calls_of_an_rng_are_independent():
    def write(rng):
        parts = rng, rng, rng.part(0), rng.part(1), rng.part(0).part(0)
        return [*(part.unit() for part in parts), rng.dirichlet(1, 2)[0]]

    columns = [*drawn(50_000, write), drawn(50_000, write, seed=1)[0]]
    columns += [np.roll(columns[0], 1)]
    assert np.abs(np.corrcoef(columns) - np.eye(len(columns))).max() < 0.02
