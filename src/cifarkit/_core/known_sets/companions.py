"""Lists the files, hashes, URLs and credits of the companion sets, such as CIFAR-10-C."""

import csv
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class PublishedFile:
    name: str
    size: int
    digest: str  # SHA-256, or MD5 where that is all that the authors give.


@dataclass(frozen=True)
class Companion:
    name: str
    title: str
    citation: str
    licence: str
    origin: str  # The URL of the folder in which the authors publish the files.
    files: tuple[PublishedFile, ...]
    members: Mapping[str, str] = field(default_factory=dict)  # The MD5 of each member of a tar.

    @property
    def contents(self) -> Mapping[str, str]:
        """Maps the name of each readable file, or of each member of the tar, to its hash."""
        return self.members or {file.name: file.digest for file in self.files}

    def file_holding(self, name: str) -> PublishedFile:
        """Returns the published file to download for `name`: that file, or the tar that has it."""
        return next(file for file in self.files if self.members or file.name == name)


# The columns are set, file, size and hash. A row with no size is a member of the set's tar archive.
_FILES = [*csv.reader(Path(__file__).with_name("companion_files.csv").read_text().splitlines())]


def _companion(name: str, title: str, citation: str, licence: str, origin: str) -> Companion:
    lines = [line for owner, *line in _FILES if owner == name]
    files = tuple(PublishedFile(file, int(size), digest) for file, size, digest in lines if size)
    members = {file: digest for file, size, digest in lines if not size}
    return Companion(name, title, citation, licence, origin, files, members)


_GITHUB = "https://raw.githubusercontent.com"
# The citation and the licence that two sets share.
_CIFAR_C = (
    "Hendrycks and Dietterich, Benchmarking Neural Network Robustness to Common Corruptions and "
    "Perturbations, ICLR 2019",
    "CC BY 4.0 (unconfirmed: see its Zenodo record)",
)
_CIFAR_N = (
    "Wei et al., Learning with Noisy Labels Revisited, ICLR 2022",
    "CC BY-NC 4.0: not for commercial use",
)
_CIFAR_N_ORIGIN = f"{_GITHUB}/UCSC-REAL/cifar-10-100n/49df7d8a69e355470c77c1c2f2424916325a394b/data"

_ALL = (
    _companion("cifar10-c", "CIFAR-10-C", *_CIFAR_C, "https://zenodo.org/records/2535967/files"),
    _companion("cifar100-c", "CIFAR-100-C", *_CIFAR_C, "https://zenodo.org/records/3555552/files"),
    _companion(
        name="cifar10.1",
        title="CIFAR-10.1",
        citation="Recht, Roelofs, Schmidt and Shankar, "
        "Do CIFAR-10 Classifiers Generalize to CIFAR-10?, 2018",
        licence="that of the Tiny Images dataset, which its images are from",
        origin=f"{_GITHUB}/modestyachts/CIFAR-10.1/"
        "d9982abb0bfc4846b8d13a11e66b887d946205d0/datasets",
    ),
    _companion("cifar10n", "CIFAR-10N", *_CIFAR_N, _CIFAR_N_ORIGIN),
    _companion("cifar100n", "CIFAR-100N", *_CIFAR_N, _CIFAR_N_ORIGIN),
    _companion(
        name="cifar10h",
        title="CIFAR-10H",
        citation="Peterson, Battleday, Griffiths and Russakovsky, "
        "Human Uncertainty Makes Classification More Robust, ICCV 2019",
        licence="CC BY-NC-SA 4.0: not for commercial use",
        origin=f"{_GITHUB}/jcpeterson/cifar-10h/48da312b193b82e6939ec20f23d1f09cbdd849c8/data",
    ),
    _companion(
        name="cifair",
        title="ciFAIR",
        citation="Barz and Denzler, Do We Train on Test Data? "
        "Purging CIFAR of Near-Duplicates, 2020",
        licence="unconfirmed: see github.com/cvjena/cifair",
        origin=f"{_GITHUB}/cvjena/cifair/4c2764277f5fda8fec6784a78c1818eab13236c5/meta",
    ),
    _companion(
        name="label-errors",
        title="the label errors",
        citation="Northcutt, Athalye and Mueller, Pervasive Label Errors in Test Sets "
        "Destabilize Machine Learning Benchmarks, NeurIPS 2021",
        licence="Apache-2.0",
        origin=f"{_GITHUB}/cleanlab/label-errors/6d5d6b31a13216290afc40e5c6319399c4d15c06/mturk",
    ),
)

COMPANIONS = {companion.name: companion for companion in _ALL}
