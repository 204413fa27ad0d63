"""torchvision's own objects give the batches of our transforms, or an error that names them."""

import pickle

import numpy as np
import pytest
from PIL import Image

import cifarkit
from batches import DATASET
from cifarkit import Loader
from cifarkit import transforms as T
from pipelines import digest

torch = pytest.importorskip("torch")
v1 = pytest.importorskip("torchvision.transforms")
v2 = pytest.importorskip("torchvision.transforms.v2")

MEAN, STD = (0.5, 0.4, 0.3), (0.2, 0.25, 0.3)


def outcome(augment, **options):
    loader = Loader(DATASET, 25, seed=0, augment=augment, **options)
    return digest(loader), loader.state_dict()


@pytest.mark.parametrize(
    "text",
    [
        "RandomCrop(32, padding=4)",
        "RandomCrop((30, 44), (1, 2, 3, 4), True, (9, 8, 7))",
        "RandomCrop(32, (1, 5), padding_mode='reflect')",
        *("CenterCrop((9, 20))", "Pad((1, 2), 5)", "Pad([1, 2, 3, 4], padding_mode='symmetric')"),
        *("Resize(40)", "Resize((20, 50), InterpolationMode.BICUBIC)", "Resize(9, 0, 30, None)"),
        "RandomResizedCrop(24, (0.3, 0.9), (0.5, 1), InterpolationMode.NEAREST_EXACT)",
        *("RandomHorizontalFlip(0.3)", "RandomVerticalFlip()", "RandomGrayscale(0.5)"),
        "RandomRotation((5, 50), InterpolationMode.BILINEAR, center=(3, 4), fill=9)",
        *("RandomAffine(9, (0.1, 0.2), (0.8, 1.1), 7)", "RandomAffine(0, shear=(1, 2, 3, 40))"),
        *("ColorJitter(0.4, 0.3, 0.2, 0.1)", "ColorJitter(contrast=(0.2, 0.4))"),
        *("RandomSolarize(99)", "RandomPosterize(3, 0.9)", "RandomAdjustSharpness(2)"),
        *(
            "RandomInvert()",
            "RandomAutocontrast()",
            "RandomEqualize()",
            "GaussianBlur((3, 5), 0.8)",
        ),
        *(
            "AutoAugment()",
            "AutoAugment(AutoAugmentPolicy.CIFAR10, fill=128)",
            "RandAugment(3, 5, 11)",
        ),
        *("TrivialAugmentWide(fill=[1, 2, 3])", "AugMix(5, 2, 1, 0.5, False)"),
        *("RandomErasing()", "RandomErasing(0.9, (0.1, 0.2), (1, 2), 'random')"),
        "RandomErasing(value=(1, -2, 3), inplace=True)",
        "RandomApply([RandomInvert(), Compose([RandomEqualize()])], 0.7)",
        "RandomChoice([RandomInvert(), Compose([RandomEqualize(), Pad(0)]), Pad(0)], [1, 1, 1.5])",
        "Compose([RandomInvert(), Normalize([0.5], (0.2, 0.3, 0.4), True), RandomErasing()])",
    ],
)
def test_v1_and_v2_give_the_batches_and_the_state_of_our_transform(text):
    names = [vars(v1) | vars(module) for module in (T, v1, v2)]
    ours, *others = (outcome(eval(text, each)) for each in names)
    assert others == [ours, ours]
    assert ours[0] != outcome([])[0]


def test_v2s_conversions_and_mixing():
    def middle(t):
        return t.RandomCrop(32, 4), t.TrivialAugmentWide()

    def end(t):
        mixing = t.RandomChoice([t.MixUp(alpha=0.2, num_classes=3), t.CutMix(num_classes=3)])
        return t.Normalize(MEAN, STD), t.RandomErasing(), mixing

    expected = outcome([*middle(T), T.ToTensor(), *end(T)])
    to_floats = v2.ToDtype(torch.float32, scale=True)
    for transforms in [
        [*middle(v2), v2.ToImage(), to_floats, *end(v2), v2.ToPureTensor()],
        [v2.ToImage(), v2.ToDtype(torch.uint8, True), *middle(v2), to_floats, *end(v2)],
        [
            v1.ToPILImage(),
            *middle(v1),
            v1.PILToTensor(),
            v1.ConvertImageDtype(torch.float),
            *end(v2),
        ],
        [torch.nn.Sequential(*middle(v1)), v1.ToTensor(), *end(T)],
    ]:
        assert outcome(v2.Compose(transforms)) == expected


def test_other_spellings():
    assert outcome(v1.Grayscale(3))[0] == outcome(T.RandomGrayscale(1))[0]
    in_a_module_list = v1.RandomApply(torch.nn.ModuleList([v1.RandomInvert()]))
    assert outcome(in_a_module_list) == outcome(T.RandomApply([T.RandomInvert()]))
    assert outcome(v1.Normalize(torch.tensor(MEAN, dtype=float), np.array(STD))) == outcome(
        T.Normalize(MEAN, STD)
    )
    assert T.Resize(8, Image.Resampling.BICUBIC) == T.Resize(8, v1.InterpolationMode.BICUBIC)


def pil_images():
    return [Image.fromarray(image.transpose(1, 2, 0)) for image in DATASET.images]


@pytest.mark.parametrize(
    "transforms",
    [
        [v1.Resize(40), v1.CenterCrop(36), v1.ToTensor(), v1.Normalize(MEAN, STD)],
        [v1.ToTensor(), v1.Pad(3), v1.RandomHorizontalFlip(1), v1.Normalize(MEAN, STD)],
        [v1.RandomEqualize(1), v1.ToTensor()],
    ],
)
def test_the_floats_are_torchvisions(transforms):
    transform = v1.Compose(transforms)
    ((images, _),) = cifarkit.torch.Loader(DATASET, 50, seed=0, augment=transform)
    assert torch.equal(images, torch.stack([transform(pil_image) for pil_image in pil_images()]))


@pytest.mark.parametrize(
    "order", [(0, 1, 2), (1, 0, 2), (1, 2, 0)], ids=["bytes", "unit", "normalised"]
)
def test_erasing_writes_its_value_where_it_stands(order):
    """A box of 31 x 31 has four places, so each image is one of four of torchvision's."""
    erasing = v2.RandomErasing(1, (0.94, 0.94), (1, 1), (3, 2, 1))
    transforms = [[erasing, v1.ToTensor(), v1.Normalize(MEAN, STD)][k] for k in order]
    ((images, _),) = cifarkit.torch.Loader(DATASET.select([0] * 50), 50, seed=0, augment=transforms)
    torch.manual_seed(0)
    expected = [v1.Compose(transforms)(pil_images()[0]) for _ in range(50)]
    assert {x.numpy().tobytes() for x in images} == {x.numpy().tobytes() for x in expected}


@pytest.mark.parametrize("value", [128, 127.5, (125, 0, 114)])
@pytest.mark.parametrize(
    ("around", "options"),
    [
        (lambda erasing: [erasing, v1.ToTensor()], {"normalize": cifarkit.Normalize(MEAN, STD)}),
        (lambda erasing: [erasing, v1.ToTensor(), v1.Normalize(MEAN, STD)], {}),
        (lambda erasing: [v2.RandomApply([erasing], 1), v2.RandomInvert(1), v1.ToTensor()], {}),
        (lambda erasing: [v2.RandomErasing(0), erasing, v1.ToTensor()], {}),
    ],
)
def test_erasing_with_a_colour_before_to_tensor_paints_it(value, around, options):
    transforms = around(v2.RandomErasing(1, (0.94, 0.94), (1, 1), value))
    ((images, _),) = cifarkit.torch.Loader(
        DATASET.select([0] * 50), 50, seed=0, augment=transforms, **options
    )
    theirs = v1.Compose([*transforms, *[v1.Normalize(MEAN, STD)] * bool(options)])
    torch.manual_seed(0)
    expected = [theirs(pil_images()[0]) for _ in range(50)]
    assert {x.numpy().tobytes() for x in images} == {x.numpy().tobytes() for x in expected}


@pytest.mark.parametrize(
    ("before", "value", "normalize"),
    [
        ([T.ToTensor()], 2, "imagenet"),
        ([], 1000, None),
        ([T.ToTensor()], 128, None),
        ([T.Normalize(MEAN, STD)], 128, None),
    ],
)
def test_erasing_with_a_float_writes_that_float(before, value, normalize):
    transforms = [*before, T.RandomErasing(1, (0.94, 0.94), (1, 1), value)]
    ((images, _),) = Loader(DATASET, 50, seed=0, augment=transforms, normalize=normalize)
    assert (images[..., 1:-1, 1:-1] == value).all()


@pytest.mark.parametrize("name", ["MixUp", "CutMix"])
def test_given_the_draws_mixed_batches_are_torchvisions(name, monkeypatch):
    before = [T.RandomCrop((20, 30)), T.Normalize(MEAN, STD), T.RandomErasing()]
    options = {"shuffle": True, "seed": 3}
    plain = cifarkit.torch.Loader(DATASET, 8, augment=before, **options)
    mixed = cifarkit.torch.Loader(DATASET, 8, augment=[*before, getattr(T, name)()], **options)
    their_transform = getattr(v2, name)(num_classes=len(DATASET.classes))
    for step, (unmixed, ours) in enumerate(zip(plain, mixed, strict=True)):
        chunk = mixed._host.planner.chunk(mixed._plan(0, slice(step, step + 1)))
        _, share, *box = chunk.mixing[0].tolist()
        params = {
            "lam": share,
            "lam_adjusted": share,
            "box": [int(box[k]) for k in (1, 0, 3, 2)],
        }
        monkeypatch.setattr(their_transform, "make_params", lambda _, params=params: params)
        torch.testing.assert_close(ours, their_transform(*unmixed), rtol=0, atol=0)


class Sharper(v1.RandomCrop):
    pass


def edited(transform, **attributes):
    vars(transform).update(attributes)
    return transform


@pytest.mark.parametrize(
    ("transform", "words"),
    [
        (Sharper(32), "Sharper, a subclass of RandomCrop: use"),
        (type("RandomCrop", (), {})(), "use one of cifarkit.transforms"),
        (v1.Lambda(abs), "cannot run torchvision's Lambda: .* PerImage"),
        (v2.RandomPerspective(), "cannot run torchvision's RandomPerspective"),
        (v1.RandomOrder([]), "use Compose"),
        (v1.TenCrop(8), "use Views"),
        (v1.Grayscale(), "cannot run torchvision's Grayscale"),
        (v1.ToPILImage("HSV"), "cannot run torchvision's ToPILImage"),
        (v1.Resize(8, v1.InterpolationMode.LANCZOS), "Resize: interpolation must be"),
        (v1.Resize(600), "from 1 to 512"),
        (v2.Resize(None, max_size=9), "size must be"),
        (v2.RandomRotation(5, expand=True), "expand=True"),
        (v2.Pad(1, fill={Image.Image: 1}), "fill must be"),
        (v2.ToDtype(torch.float32), "scale=True"),
        (v2.ToDtype(torch.float16, scale=True), "the loader's dtype="),
        (v2.MixUp(labels_getter=len), "labels_getter"),
        (v1.Compose([v1.ToTensor(), v1.ToPILImage()]), "back into uint8"),
        (edited(v1.AutoAugment(), policies=[]), "edited"),
        (edited(v2.AutoAugment(), _policies=[]), "edited"),
        (edited(v1.RandomInvert(), forward=abs), "forward of its own"),
    ],
)
def test_what_cannot_be_done_is_named(transform, words):
    with pytest.raises(ValueError, match=words):
        Loader(DATASET, 8, seed=0, augment=v1.Compose([transform]))


def test_a_loader_keeps_no_object_of_torchvisions():
    transform = v1.Compose([v1.RandomCrop(32, padding=4), v1.ToTensor()])
    loader = cifarkit.torch.Loader(DATASET, 25, seed=0, augment=transform)
    expected = outcome(transform)[0]
    transform.transforms.clear()
    assert b"torchvision" not in pickle.dumps(loader)
    assert digest(pickle.loads(pickle.dumps(loader))) == expected


def test_a_policy_that_clips_normalised_images_is_refused():
    torch.manual_seed(0)
    policy = v2.TrivialAugmentWide()
    options = {"transform": lambda x: torch.stack([policy(i) for i in x])}
    with pytest.raises(ValueError, match=r"runs after normalising.*as augment="):
        list(cifarkit.torch.Loader(DATASET, 25, normalize=T.Normalize(0.6, 0.2), **options))
    assert len(list(cifarkit.torch.Loader(DATASET, 25, **options))) == 2
