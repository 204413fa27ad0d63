"""What is known about each companion set: files, hashes, addresses and credit. Data only."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Published:
    name: str
    size: int
    digest: str  # SHA-256, or MD5 where that is all that the authors give.


@dataclass(frozen=True)
class Companion:
    name: str
    title: str
    citation: str
    licence: str
    origin: str  # The authors' folder of these files.
    files: tuple[Published, ...]
    members: Mapping[str, str] = field(default_factory=dict)  # If the one file is a tar: their MD5.

    @property
    def contents(self) -> Mapping[str, str]:
        """The hash of each thing that can be read."""
        return self.members or {file.name: file.digest for file in self.files}

    def holder(self, name: str) -> Published:
        """The file to download for it."""
        return next(file for file in self.files if self.members or file.name == name)


_GITHUB = "https://raw.githubusercontent.com"
_HENDRYCKS = (
    "Hendrycks and Dietterich, Benchmarking Neural Network Robustness to Common Corruptions and "
    "Perturbations, ICLR 2019"
)
_WEI = "Wei et al., Learning with Noisy Labels Revisited, ICLR 2022"

_ALL = (
    Companion(
        name="cifar10-c",
        title="CIFAR-10-C",
        citation=_HENDRYCKS,
        licence="CC BY 4.0 (unconfirmed: see its Zenodo record)",
        origin="https://zenodo.org/records/2535967/files",
        files=(Published("CIFAR-10-C.tar", 2_918_471_680, "56bf5dcef84df0e2308c6dcbcbbd8499"),),
        members={
            "brightness.npy": "0a81ef75e0b523c3383219c330a85d48",
            "contrast.npy": "3c8262171c51307f916c30a3308235a8",
            "defocus_blur.npy": "7d1322666342a0702b1957e92f6254bc",
            "elastic_transform.npy": "9421657c6cd452429cf6ce96cc412b5f",
            "fog.npy": "7b397314b5670f825465fbcd1f6e9ccd",
            "frost.npy": "31f6ab3bce1d9934abfb0cc13656f141",
            "gaussian_blur.npy": "c33370155bc9b055fb4a89113d3c559d",
            "gaussian_noise.npy": "ecaf8b9a2399ffeda7680934c33405fd",
            "glass_blur.npy": "7361fb4019269e02dbf6925f083e8629",
            "impulse_noise.npy": "2090e01c83519ec51427e65116af6b1a",
            "jpeg_compression.npy": "2b9cc4c864e0193bb64db8d7728f8187",
            "labels.npy": "c439b113295ed5254878798ffe28fd54",
            "motion_blur.npy": "fffa5f852ff7ad299cfe8a7643f090f4",
            "pixelate.npy": "0f14f7e2db14288304e1de10df16832f",
            "saturate.npy": "1cfae0964219c5102abbb883e538cc56",
            "shot_noise.npy": "3a7239bb118894f013d9bf1984be7f11",
            "snow.npy": "bb238de8555123da9c282dea23bd6e55",
            "spatter.npy": "8a5a3903a7f8f65b59501a6093b4311e",
            "speckle_noise.npy": "ef00b87611792b00df09c0b0237a1e30",
            "zoom_blur.npy": "6ea8e63f1c5cdee1517533840641641b",
        },
    ),
    Companion(
        name="cifar100-c",
        title="CIFAR-100-C",
        citation=_HENDRYCKS,
        licence="CC BY 4.0 (unconfirmed: see its Zenodo record)",
        origin="https://zenodo.org/records/3555552/files",
        files=(Published("CIFAR-100-C.tar", 2_918_473_216, "11f0ed0f1191edbf9fa23466ae6021d3"),),
        members={
            "brightness.npy": "f22d7195aecd6abb541e27fca230c171",
            "contrast.npy": "322bb385f1d05154ee197ca16535f71e",
            "defocus_blur.npy": "d923e3d9c585a27f0956e2f2ad832564",
            "elastic_transform.npy": "a0792bd6581f6810878be71acedfc65a",
            "fog.npy": "4efc7ebd5e82b028bdbe13048e3ea564",
            "frost.npy": "3a39c6823bdfaa0bf8b12fe7004b8117",
            "gaussian_blur.npy": "5204ba0d557839772ef5a4196a052c3e",
            "gaussian_noise.npy": "ecc4d366eac432bdf25c024086f5e97d",
            "glass_blur.npy": "0bf384f38e5ccbf8dd479d9059b913e1",
            "impulse_noise.npy": "3b3c210ddfa0b5cb918ff4537a429fef",
            "jpeg_compression.npy": "c851b7f1324e1d2ffddeb76920576d11",
            "labels.npy": "bb4026e9ce52996b95f439544568cdb2",
            "motion_blur.npy": "732a7e2e54152ff97c742d4c388c5516",
            "pixelate.npy": "96c00c60f144539e14cffb02ddbd0640",
            "saturate.npy": "c0697e9fdd646916a61e9c312c77bf6b",
            "shot_noise.npy": "b0a1fa6e1e465a747c1b204b1914048a",
            "snow.npy": "0237be164583af146b7b144e73b43465",
            "spatter.npy": "12ccf41d62564d36e1f6a6ada5022728",
            "speckle_noise.npy": "e3f215b1a0f9fd9fd6f0d1cf94a7ce99",
            "zoom_blur.npy": "0204613400c034a81c4830d5df81cb82",
        },
    ),
    Companion(
        name="cifar10.1",
        title="CIFAR-10.1",
        citation="Recht, Roelofs, Schmidt and Shankar, "
        "Do CIFAR-10 Classifiers Generalize to CIFAR-10?, 2018",
        licence="that of the Tiny Images dataset, which its images are from",
        origin=f"{_GITHUB}/modestyachts/CIFAR-10.1/"
        "d9982abb0bfc4846b8d13a11e66b887d946205d0/datasets",
        files=(
            Published(
                "cifar10.1_v4_data.npy",
                6_208_640,
                "5aaedc268df8f4cffca2ac0cf9e608ae1897a8cddb630c7a850a2ea8f6558e75",
            ),
            Published(
                "cifar10.1_v4_labels.npy",
                8_212,
                "1f9544300ded199539b6662364ce7fe6c2e1ea9f87408f06db4b1a6184cffb18",
            ),
            Published(
                "cifar10.1_v6_data.npy",
                6_144_128,
                "2997188e5816f5bd545dc77771b6227828c28146049fcecf3fa10775474cacc6",
            ),
            Published(
                "cifar10.1_v6_labels.npy",
                8_128,
                "ae40beda001693674edc94d925ee8268cfe68905f8f9aff800c8dcdfcd6c9448",
            ),
        ),
    ),
    Companion(
        name="cifar10n",
        title="CIFAR-10N",
        citation=_WEI,
        licence="CC BY-NC 4.0: not for commercial use",
        origin=f"{_GITHUB}/UCSC-REAL/cifar-10-100n/49df7d8a69e355470c77c1c2f2424916325a394b/data",
        files=(
            Published(
                "CIFAR-10_human.pt",
                2_401_007,
                "873e69c39cb9b5e97fb6bae2d60bb59b38a5cbc31d2b868f7903dcb2b9dd2310",
            ),
        ),
    ),
    Companion(
        name="cifar100n",
        title="CIFAR-100N",
        citation=_WEI,
        licence="CC BY-NC 4.0: not for commercial use",
        origin=f"{_GITHUB}/UCSC-REAL/cifar-10-100n/49df7d8a69e355470c77c1c2f2424916325a394b/data",
        files=(
            Published(
                "CIFAR-100_human.pt",
                1_000_959,
                "bd2d80409754d420292d622e15e25248ba21e37d27429efac49c8da723f44394",
            ),
        ),
    ),
    Companion(
        name="cifar10h",
        title="CIFAR-10H",
        citation="Peterson, Battleday, Griffiths and Russakovsky, "
        "Human Uncertainty Makes Classification More Robust, ICCV 2019",
        licence="CC BY-NC-SA 4.0: not for commercial use",
        origin=f"{_GITHUB}/jcpeterson/cifar-10h/48da312b193b82e6939ec20f23d1f09cbdd849c8/data",
        files=(
            Published(
                "cifar10h-probs.npy",
                800_128,
                "436ae98620e00073f9d08585ac870573b588853e7af9f54eb1647408114af77d",
            ),
        ),
    ),
    Companion(
        name="cifair",
        title="ciFAIR",
        citation="Barz and Denzler, Do We Train on Test Data? "
        "Purging CIFAR of Near-Duplicates, 2020",
        licence="unconfirmed: see github.com/cvjena/cifair",
        origin=f"{_GITHUB}/cvjena/cifair/4c2764277f5fda8fec6784a78c1818eab13236c5/meta",
        files=(
            Published(
                "duplicates_cifar10.csv",
                9_576,
                "4cb7e99a7dfff346082c9d8fa4c2989a196e4a37d1e58f75936046696f1ba6a4",
            ),
            Published(
                "duplicates_cifar10_test.csv",
                1_299,
                "ef7b33e2f32d056cdb342046b437ee819541a07cb3bb0520a3ada9b9c035f532",
            ),
            Published(
                "duplicates_cifar100.csv",
                29_214,
                "3891498a862f2d73df00cd5dc2ee9ae2b6dccf5238691d3c29d9abb12e1c63cb",
            ),
            Published(
                "duplicates_cifar100_test.csv",
                3_362,
                "78c9d8d17eda11b468a137119ed51f09332393d65a6329035e2250888edb2760",
            ),
        ),
    ),
    Companion(
        name="label-errors",
        title="the label errors",
        citation="Northcutt, Athalye and Mueller, Pervasive Label Errors in Test Sets "
        "Destabilize Machine Learning Benchmarks, NeurIPS 2021",
        licence="Apache-2.0",
        origin=f"{_GITHUB}/cleanlab/label-errors/6d5d6b31a13216290afc40e5c6319399c4d15c06/mturk",
        files=(
            Published(
                "cifar10_mturk.json",
                88_252,
                "81b2c16c9eee060d6cc2390f6bbce1e0e7be0a050574be5177c9428f3596b5b5",
            ),
            Published(
                "cifar100_mturk.json",
                730_027,
                "b2b4fedc433e814c64fb33eff99976bbeee6355470e127b56d64bc5fb57493c0",
            ),
        ),
    ),
)

COMPANIONS = {companion.name: companion for companion in _ALL}
