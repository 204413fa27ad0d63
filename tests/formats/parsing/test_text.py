"""Label tables and class lists, as people and spreadsheets save them."""

import numpy as np
import pytest

import samples
from cifarkit import FormatError
from cifarkit._core.known_sets import catalog

IMAGES = samples.pixels(3)
FILES = {f"train/{k + 1}.png": samples.png(image) for k, image in enumerate(IMAGES)}
BATCH = samples.Split(IMAGES, np.array([2, 0, 1]), None).binary()
OFFICIAL = catalog.ENTRIES["cifar10"].classes
OWN = ("red fox", "café", "owl")

SAVED = {
    "clean": str.encode,
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.replace(",", "\t").encode("utf-16"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "no last line break": lambda text: text.strip().encode(),
    "semicolons": lambda text: text.replace(",", ";").encode(),
    "sep= line": lambda text: b"sep=;\n" + text.replace(",", ";").encode(),
    "bars": lambda text: text.replace(",", "|").encode(),
    "spaces": lambda text: (" " + text.replace(",", " , ").replace("\n", " \n ")).encode(),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n\n,\n")).encode(),
    "empty columns": lambda text: text.replace("\n", ",,\n").encode(),
    "title row": lambda text: f"My labels,\n\n{text}".encode(),
    "comment": lambda text: f"# Exported on Monday\n{text}".encode(),
}


@pytest.mark.parametrize("how", SAVED)
@pytest.mark.parametrize(("names", "numbers"), [(OFFICIAL[:3], [2, 0, 1]), (OWN, [1, 2, 0])])
def test_a_table(read, how, names, numbers):
    text = f"id,label\n3,{names[1]}\n1,{names[2]}\n2,{names[0]}\n"
    dataset = read(FILES | {"trainLabels.csv": SAVED[how](text)})
    samples.assert_holds(dataset, IMAGES, numbers, sorted(OWN) if names is OWN else OFFICIAL)


@pytest.mark.parametrize(
    "text",
    [
        "ID,Label\n1,BIRD\n2,Airplane\n3,automobile\n",
        '"id","label"\n"1","bird"\n"2","airplane"\n"3","automobile"\n',
        "id,label\n1,bird.\n2,\uff41irplane\n3,**automobile**\n",
        "id label\n1  bird\n2  airplane\n3  automobile\n",
        ',Image ID,Class,note\n0,1,bird,\n1,2,airplane,"a, b"\n2,3,automobile,\n',
        "id,label\n1,bird\nid,label\n2,airplane\n3,automobile\n",
        "The id and label of each\nid,label\n1,bird\n2,airplane\n3,automobile\n",
    ],
)
def test_a_table_in_other_words(read, text):
    samples.assert_holds(read(FILES | {"labels.csv": text.encode()}), IMAGES, [2, 0, 1], OFFICIAL)


def test_one_name_in_two_kinds_of_unicode(read):
    text = "id,label\n1,un caf\xe9\n2,un\xa0cafe\u0301\n3,owl\n"
    assert read(FILES | {"labels.csv": text.encode()}).labels.tolist() == [1, 1, 0]


def test_another_encoding_is_named(read):
    with pytest.raises(FormatError, match="is not UTF-8"):
        read(FILES | {"labels.csv": "id,label\n1,café\n2,a\n3,b\n".encode("cp1252")})


@pytest.mark.parametrize("how", SAVED)
@pytest.mark.parametrize("names", [OFFICIAL, OWN])
@pytest.mark.parametrize("form", ["lines", "one line", "numbered", "number last"])
def test_a_class_list(read, how, names, form):
    pairs = list(enumerate(names))[::-1]
    text = {
        "lines": "\n".join(names),
        "one line": ",".join(names),
        "numbered": "id,name\n" + "\n".join(f"{k},{name}" for k, name in pairs),
        "number last": "\n".join(f"{name},{k}" for k, name in pairs),
    }[form]
    dataset = read({"test_batch.bin": BATCH, "batches.meta.txt": SAVED[how](text + "\n")})
    samples.assert_holds(dataset, IMAGES, [2, 0, 1], names)


@pytest.mark.parametrize(
    "text",
    [
        'Monthly report\nValues\n"id","name"\n"0","red fox"\n"1","café"\n"2","owl"',
        "id;name;note\n0.0;red fox;checked\n1.0;café;\n2.0;owl;checked",
        "0\nred fox\ncafé\nowl",
        "ClassName\nred fox\ncafé\nowl",
        "['red fox', 'café', 'owl']",
        '[\n  "red fox",\n  "café",\n  "owl"\n]',
        "0: red fox\n1: café\n2: owl",
        "```\n0 red fox\n1 café\n2 owl\n```",
    ],
)
def test_a_list_in_other_forms(read, text):
    assert read({"a.bin": BATCH, "classes.csv": text.encode()}).classes == OWN


@pytest.mark.parametrize(
    ("text", "words"),
    [("Monthly report\nant\nbee\nowl", "a title or a class"), ("1,a\n2,b\n3,c", "not 0 to 2")],
)
def test_an_unclear_list_is_not_guessed_at(read, text, words):
    with pytest.raises(FormatError, match=words):
        read({"a.bin": BATCH, "classes.txt": text.encode()})


def test_a_title_that_looks_like_a_class_gets_a_note(read, caplog):
    read({"a.bin": BATCH, "classes.txt": b"species\nant\nbee\nowl"})
    assert "takes 'species' for class 0" in caplog.text


def test_the_official_list_in_any_case_and_under_any_title(read):
    text = "CIFAR-10\nExported 2024-01-01\n" + "\n".join(OFFICIAL).upper()
    assert read({"test_batch.bin": BATCH, "classes.txt": text.encode()}).classes == OFFICIAL


@pytest.mark.parametrize(
    "names",
    [
        ("class 0", "class 1", "class 2"),
        ("class_a", "class_b", "other"),
        ("a, b", "c", "7 up"),
        ("first class", "second class", "economy"),
    ],
)
def test_names_that_only_look_like_a_title_or_a_table(read, names):
    assert read({"a.bin": BATCH, "classes.txt": "\n".join(names).encode()}).classes == names
