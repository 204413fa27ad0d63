"""Steps are values that check their arguments, and a pipeline that cannot be done is refused."""

import copy
import pickle
from dataclasses import FrozenInstanceError

import numpy as np
import pytest

import cifarkit
from batches import DATASET
from cifarkit import Augment, Loader
from cifarkit import transforms as T
from pipelines import digest, random_pipeline

TYPED = [
    "RandomCrop(32, padding=4)",
    "RandomCrop((20, 30), [1, 2], True, fill=(1, 2, 3), padding_mode='edge')",
    "Compose([CenterCrop(8), RandomApply([RandomHorizontalFlip(), RandomVerticalFlip()])])",
    "Resize(224, interpolation=InterpolationMode.BICUBIC)",
    "RandomResizedCrop(32, scale=(0.2, 1.0))",
    "RandomChoice([RandomRotation(15), RandomAffine(0, shear=5)], p=[1, 2])",
    "Views(ColorJitter(hue=0.1), [RandomGrayscale(), RandomSolarize(128), RandomPosterize(2)])",
    "Compose([RandomInvert(), RandomAutocontrast(), RandomEqualize(), RandomAdjustSharpness(2)])",
    "GaussianBlur(3, 1.5)",
    "AutoAugment(AutoAugmentPolicy.CIFAR10)",
    "Compose([RandAugment(2, 9), TrivialAugmentWide(fill=128), AugMix()])",
    "Policy([Operation('Rotate', 0, 30, signed=True), [Operation('Invert', p=0.5)]], 2, level=0.5)",
    "AugMix(policy=Policy.fixmatch(2, 10))",
    "Policy.timm('rand-m9-mstd0.5-inc1', interpolation='bicubic', fill=128)",
    "Compose([ToTensor(), Normalize(0.5, (1, 2, 3)), RandomErasing(value='random'), Cutout(16)])",
    "RandomChoice([MixUp(alpha=0.8), CutMix(num_classes=10)])",
    "Compose([Augment(shift=4, pad='zeros', flip='alternate', cutout=8)])",
]


def typed(text):
    return eval(text, vars(T) | {"Augment": Augment, "np": np, "cifarkit": cifarkit})


def batches(augment, **options):
    return digest(Loader(DATASET.select(np.s_[:6]), 4, seed=0, augment=augment, **options))


@pytest.mark.parametrize("text", TYPED)
def test_a_transform_prints_as_typed_is_frozen_and_pickles(text):
    transform = typed(text)
    assert (repr(transform), transform, hash(transform)) == (text, typed(text), hash(typed(text)))
    assert [other for other in TYPED if typed(other) == transform] == [text]
    for again in (pickle.loads(pickle.dumps(transform)), copy.deepcopy(transform)):
        assert (again, repr(again), batches(again)) == (transform, text, batches(transform))
    with pytest.raises(FrozenInstanceError):
        transform.p = 1


@pytest.mark.parametrize("seed", range(30))
def test_any_pipeline_is_the_same_after_pickling(seed):
    transform = T.Compose(random_pipeline(seed))
    assert pickle.loads(pickle.dumps(transform)) == transform


def test_spellings_of_one_transform_are_equal():
    assert T.RandomCrop(32, 4, fill=None) == T.RandomCrop([32, 32], (4, 4, 4, 4), fill=(0, 0, 0))
    assert (
        T.Resize(8, "bicubic")
        == T.Resize((8,), 3)
        == T.Resize(np.int64(8), T.InterpolationMode.BICUBIC)
    )
    assert T.ColorJitter(0.5, None) == T.ColorJitter((0.5, 1.5), (1, 1))
    assert T.Normalize(np.full(3, 0.5), [0.25]) == T.Normalize(0.5, 0.25, inplace=True)
    assert T.RandomHorizontalFlip() != T.RandomVerticalFlip()
    assert all(
        isinstance(kind(), T.Policy)
        for kind in (T.AutoAugment, T.RandAugment, T.TrivialAugmentWide)
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("RandomCrop(513)", "RandomCrop: size must be a whole number from 1 to 512"),
        ("RandomCrop(32.5)", "size must be"),
        ("RandomCrop(32, padding=(1, 2, 3))", "padding must have 1 or 2 or 4 numbers"),
        ("RandomCrop(32, padding=-1)", "padding must be"),
        ("Pad(1, padding_mode='wrap')", "padding_mode must be one of"),
        ("Pad(1, fill=0.5)", "scale of 0 to 255"),
        ("Pad(1, fill={'image': 1})", "fill must be"),
        (
            "Resize(224, 'lanczos')",
            "Resize: interpolation must be 'nearest', 'bilinear' or 'bicubic'",
        ),
        ("Resize(224, 1)", "interpolation must be"),
        ("Resize((8, 8), max_size=9)", "max_size needs"),
        ("Resize(8, max_size=0)", "max_size must be"),
        ("Resize(8, antialias=False)", "antialias must be True"),
        ("RandomResizedCrop(32, (1, 0.5))", "lowest, highest"),
        ("RandomResizedCrop(32, ratio=(0, 1))", "ratio must be"),
        ("RandomRotation(10, expand=True)", "use Pad"),
        ("RandomAffine(0, shear=90)", "shear must be"),
        ("RandomAffine(0, scale=(0, 1))", "scale must be"),
        ("ColorJitter(hue=0.6)", "hue must be"),
        ("RandomPosterize(9)", "bits must be"),
        ("GaussianBlur(4)", "odd"),
        ("AutoAugment('mnist')", "policy must be one of"),
        ("RandAugment(2, 31)", "magnitude must be a whole number from 0 to 30"),
        ("AugMix(policy=AugMix())", "policy must be"),
        ("Normalize(125, 63)", "divide by 255"),
        ("RandomErasing(value='noise')", "value"),
        ("Cutout(7.5)", "whole number of pixels"),
        ("Cutout(8, place='middle')", "place must be"),
        ("MixUp(alpha=0)", "alpha must be"),
        ("CutMix(labels_getter=len)", "leave out labels_getter"),
        ("RandomChoice([])", "one or more"),
        ("RandomChoice([Pad(1)], [0])", "weight in p must be above 0"),
        ("Views()", "one pipeline or more"),
        ("PerImage(3)", "not callable"),
        ("Policy(['Rotate'])", "list of Operation"),
        ("Operation('Blur')", "name must be one of"),
        ("Operation('Rotate')", "needs a magnitude"),
        ("Operation('Rotate', [])", "magnitude must be"),
        ("Operation('Invert', 1)", "takes no magnitude"),
        ("Operation('Posterize', 4, signed=True)", "cannot be signed"),
        ("Policy.timm('rand-m9-mmax20')", "config must be like"),
        ("Policy.timm('augmix-m5')", "config must be like"),
        ("Compose([lambda image: image])", "PerImage"),
        ("Compose([RandomInvert])", r"write RandomInvert\(\)"),
    ],
)
def test_a_wrong_argument_is_named(text, words):
    with pytest.raises(ValueError, match=words):
        typed(text)


@pytest.mark.parametrize("value", ["np.nan", "np.inf", "-np.inf"])
@pytest.mark.parametrize(
    "text",
    [
        *("RandomInvert({})", "RandomApply([], {})", "RandomChoice([[]], [{}])", "Pad(1, {})"),
        *(
            "RandomResizedCrop(8, (0, {}))",
            "RandomRotation({})",
            "RandomRotation(1, center=(0, {}))",
        ),
        *("RandomAffine(0, (0, {}))", "RandomAffine(0, shear={})", "ColorJitter({})"),
        *("RandomSolarize({})", "RandomAdjustSharpness({})", "GaussianBlur(3, {})", "Cutout({})"),
        *("AugMix(alpha={})", "Normalize({}, 1)", "Normalize(0, {})", "RandomErasing(value={})"),
        *(
            "MixUp(alpha={})",
            "Operation('Color', 1, {})",
            "Policy([Operation('Invert')], level={})",
        ),
    ],
)
def test_a_value_that_is_not_finite_is_refused(text, value):
    with pytest.raises(ValueError, match="must be"):
        typed(text.format(value))


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        (
            "[RandomErasing(), RandomHorizontalFlip()]",
            {},
            r"RandomHorizontalFlip\(\) works on uint8",
        ),
        ("[Normalize(0.5, 1), RandomCrop(32, 4)]", {}, "works on uint8"),
        ("[Cutout(4), RandomVerticalFlip()]", {}, "works on uint8"),
        ("[ToTensor(), ColorJitter(0.1)]", {}, "move it before ToTensor"),
        ("[ToTensor(), Pad(1, fill=1)]", {}, "move it before ToTensor"),
        ("[RandomErasing(), RandomInvert()]", {}, "works on uint8"),
        ("[Augment(cutout=8), RandomInvert()]", {}, "works on uint8"),
        ("[Normalize(0, 1)]", {"normalize": "imagenet"}, "leave out either it or normalize="),
        (
            "Views([], Normalize(0, 1))",
            {"normalize": "imagenet"},
            "leave out either it or normalize=",
        ),
        ("[Normalize(0, 1), Normalize(0, 1)]", {}, "keep one Normalize"),
        ("RandomApply([Normalize(0, 1)])", {}, "move it out of RandomApply"),
        ("[Cutout(8), ToTensor()]", {}, "pass fill=0"),
        ("[Cutout(8), Normalize(0, 1)]", {}, "pass fill=0"),
        ("Cutout(33, place='inside')", {}, "does not fit"),
        *[
            (transform, {"dtype": "uint8"}, "float dtype")
            for transform in ("ToTensor()", "MixUp()")
        ],
        ("RandomErasing(value='random')", {"dtype": "uint8"}, "float dtype"),
        ("[RandomErasing(value=0.5), ToTensor()]", {}, "overwrites uint8 here"),
        ("[MixUp(), ToTensor()]", {}, "move it after ToTensor"),
        ("[MixUp(), CutMix()]", {}, "use RandomChoice"),
        ("RandomChoice([MixUp(), RandomErasing()])", {}, "draws once a batch"),
        ("MixUp(num_classes=2)", {}, "above the highest label"),
        ("Views(MixUp(), [])", {}, "put the mixing after Views"),
        ("[Views(Resize(8), []), CutMix()]", {}, "views of one size"),
        ("Views(Views([], []))", {}, "one Views"),
        ("RandomApply([Views([], [])])", {}, "one Views"),
        ("RandomApply([Resize(8)])", {}, "32 x 32 or 8 x 8"),
        ("RandomChoice([Resize(8), Resize(9)])", {}, "8 x 8 or 9 x 9"),
        ("RandomApply([Pad(1), PerImage(max), Resize(32)])", {}, "change the size before or after"),
        ("RandomCrop(33)", {}, "pad_if_needed"),
        ("Pad(241)", {}, "514 x 514 pixels: keep each side from 1 to 512"),
        ("[CenterCrop((1, 32)), Resize(17)]", {}, "17 x 544"),
        ("GaussianBlur(65)", {}, "reaches past"),
        ("RandomAffine(0, scale=(0.001, 1))", {}, "shrink an image to nothing"),
        ("Operation('Invert')", {}, "write Policy"),
        ("[RandAugment(32)] * 9", {}, "over 256 operations"),
    ],
)
def test_a_pipeline_that_cannot_be_done_is_refused_by_the_loader(text, options, words):
    with pytest.raises(ValueError, match=words):
        Loader(DATASET, 8, seed=0, augment=typed(text), **options)


def test_a_subclass_is_not_taken_for_its_parent():
    class Mine(T.RandomCrop):
        def __call__(self, image):
            return image

    class OwnConstructor(T.Compose):
        def __init__(self):
            pass

    with pytest.raises(ValueError, match="Mine is a subclass of RandomCrop"):
        Mine(32)
    with pytest.raises(ValueError, match="OwnConstructor, a subclass of Compose"):
        Loader(DATASET, 8, seed=0, augment=OwnConstructor())


def test_a_pickled_pipeline_names_only_public_modules():
    shifts = [cifarkit.Augment(shift=2, flip=True), T.RandomApply([cifarkit.Augment(shift=1)])]
    pipeline = T.Compose([*shifts, T.Views([], [T.Policy.fixmatch()]), T.MixUp()])
    pickled = pickle.dumps([pipeline, T.InterpolationMode.BICUBIC, T.AutoAugmentPolicy.SVHN])
    assert b"cifarkit._" not in pickled
    assert pickle.loads(pickled)[0] == pipeline


def test_a_pickled_loader_keeps_an_augment_that_is_in_a_list():
    samples = cifarkit.load("synthetic", cache=False).train.select(range(8))
    augment = [cifarkit.Augment(shift=2, flip=True, cutout=4), T.RandomErasing()]
    loader = cifarkit.Loader(samples, 4, augment=augment, seed=1)
    copied = pickle.loads(pickle.dumps(loader))
    assert copied.state_dict() == loader.state_dict()
    assert digest(copied) == digest(loader)
