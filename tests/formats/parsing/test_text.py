"""Label tables and class lists, as people and spreadsheets save them."""

import numpy as np
import pytest

import cifarkit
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


@pytest.mark.parametrize("titles", [["species"], ["my garden", "last week"]])
@pytest.mark.parametrize("layout", ["numbers", "folders", "table"])
def test_a_title_that_looks_like_a_class_has_to_be_marked(read, titles, layout):
    classes, names = ["ant", "bee", "owl"], ["owl", "ant", "bee"]
    files = {
        "numbers": {"a.bin": BATCH},
        "folders": {f"train/{names[k]}/{k + 1}.png": file for k, file in enumerate(FILES.values())},
        "table": FILES | {"labels.csv": b"id,label\n1,owl\n2,ant\n3,bee\n"},
    }[layout]

    def read_with(lines):
        return read(files | {"classes.txt": "\n".join([*lines, *classes]).encode()})

    with pytest.raises(FormatError, match=f"{titles[0]!r} may be a title or a class"):
        read_with(titles)
    samples.assert_holds(read_with(f"{title}:" for title in titles), IMAGES, [2, 0, 1], classes)
    assert read_with(f'"{title}"' for title in titles).classes == (*titles, *classes)


def test_a_title_is_noticed_by_the_labels_of_all_splits(read):
    files = {"train.bin": labelled(0, 1, 2), "test.bin": labelled(0)}
    with pytest.raises(FormatError, match="a title or a class"):
        read(files | {"classes.txt": b"species\nant\nbee\nowl"}, "test")
    files = {"train.bin": labelled(0, 3), "test.bin": labelled(0, 1, 2)}
    assert read(files | {"classes.txt": b"yak\nant\nbee\nowl"}, "test").classes[0] == "yak"


@pytest.mark.parametrize("format_", ["binary", "folder"])
@pytest.mark.parametrize("labels", [[0, 1, 2], [1, 2, 3]])
def test_an_export_may_leave_its_first_or_last_class_unused(tmp_path, format_, labels):
    names = ["yak", "ant", "bee", "owl"]
    cifarkit.write(cifarkit.Dataset(IMAGES, labels, names), tmp_path, format_)
    samples.assert_holds(cifarkit.read(tmp_path), IMAGES, labels, names)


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
        ("[0, 9]", "[10, 19]", "[20, 29]"),
        ("total 1", "total 2", "total 3"),
        ("tench, Tinca tinca", "cock", "goldfish, Carassius auratus"),
    ],
)
def test_names_that_only_look_like_a_title_or_a_table(read, names):
    assert read({"a.bin": BATCH, "classes.txt": "\n".join(names).encode()}).classes == names


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32", "cp1251"])
def test_a_list_in_another_encoding_says_how_to_save_it(read, encoding):
    with pytest.raises(FormatError, match=r"(?s)is not UTF-8.*Save it again as UTF-8"):
        read({"a.bin": BATCH, "classes.txt": "\n".join(["кит", "жук", "лиса"]).encode(encoding)})


@pytest.mark.parametrize("column", ["class", "category", "target"])
def test_a_coordinate_is_not_a_label(read, caplog, column):
    text = f"id,x,y,{column}\n1,5,7,cow\n2,5,9,ant\n3,1,3,bee\n"
    dataset = read(FILES | {"labels.csv": text.encode()})
    samples.assert_holds(dataset, IMAGES, [2, 0, 1], ["ant", "bee", "cow"])
    assert caplog.messages == []
    with pytest.raises(FormatError, match="have no labels"):
        read(FILES | {"labels.csv": text.replace(column, "note").encode()})


TWELVE = {f"{k}.png": FILES["train/1.png"] for k in range(12)}


def twelve(cells):
    rows = "".join(f"{k};{cell}\n" for k, cell in enumerate(cells))
    return TWELVE | {"labels.csv": f"id;label\n{rows}".encode()}


@pytest.mark.parametrize("form", ["{:.1e}", "{:.18e}", "{},0", "{},00", "+{}", "{:02}", "{}."])
def test_numbers_in_other_spellings(read, form):
    assert read(twelve(map(form.format, range(12)))).labels.tolist() == list(range(12))


def test_words_among_numbers(read):
    with pytest.raises(FormatError, match=r"'\?', 'NA' among numbers"):
        read(twelve([*range(10), "NA", "?"]))


@pytest.mark.parametrize(
    "text",
    [
        "id,name,count\n0,red fox,5\n1,café,5\n2,owl,5\nTotal,,15",
        "id,name,count\n0,red fox,5\n1,café,5\n2,owl,5\n3,Total,15",
        "name,count\nred fox,5\ncafé,5\nowl,5\nTotal,15",
        "red fox,0\ncafé,1\nowl,2\nTotal,3",
        "0,red\xa0fox\n1,cafe\u0301\n2,owl",
        "0,red fox\n1,café\n2,owl\nSource: my notes",
        ",0\n0,red fox\n1,café\n2,owl",
        ",0,1\n0,0,red fox\n1,1,café\n2,2,owl",
        ",id,name\n0,2,owl\n1,0,red fox\n2,1,café",
        "id,id,name\na,0,red fox\nb,1,café\nc,2,owl",
        ",name,label\n0,owl,2\n1,red fox,0\n2,café,1",
        "id,group,name\n0,beast,red fox\n1,place,café\n2,bird,owl",
        "name,description\nred fox,a beast\ncafé,a place\nowl,a bird",
        "name,description\nred fox,\ncafé,a place\nowl,",
        '{"0": "red fox", "2": "owl", "1": "caf\\u00e9"}',
        '{\n  "owl": 2,\n  "red fox": 0,\n  "café": 1\n}',
    ],
)
def test_a_list_with_columns(read, text):
    dataset = read({"a.bin": BATCH, "classes.txt": text.encode()})
    samples.assert_holds(dataset, IMAGES, [2, 0, 1], OWN)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("0,n01,ant\n1,n02,bee\n2,n03,owl", "exactly one column"),
        ("0,2,ant\n1,0,bee\n2,1,owl", "two columns that number"),
        (",id,name\n0,1,ant\n1,2,bee\n2,3,owl", "not 0 to 2"),
        ("id,name,group\n0,ant,a\n1,,b\n2,owl,c", "exactly one column"),
        ('{"0": "ant",\n"1": "bee",\n"2": "owl"', "not a JSON list"),
        ('{"ant": "a", "bee": "b", "owl": "c"}', "not a JSON list"),
        ('{"version": 1, "classes": ["ant", "bee", "owl"]}', "not a JSON list"),
        ("['ant', 'bee', 'owl']", "not a JSON list"),
        ("{0: 'ant',\n 1: 'bee',\n 2: 'owl'}", "not a JSON list"),
        ("| Class |\n| --- |\n| ant |\n| bee |\n| owl |", "not a JSON list"),
    ],
)
def test_unclear_columns_are_not_guessed_at(read, text, words):
    with pytest.raises(FormatError, match=words):
        read({"a.bin": BATCH, "classes.txt": text.encode()})


def labelled(*labels):
    return samples.Split(samples.pixels(len(labels)), np.array(labels), None).binary()


@pytest.mark.parametrize("first", ["label", "name", "category", "0", "#1", "# of legs"])
def test_a_first_line_that_the_labels_need_is_a_class_in_every_split(read, caplog, first):
    files = {"train.bin": labelled(0, 1, 2), "test.bin": labelled(0)}
    for split in ("train", "test"):
        dataset = read(files | {"classes.txt": f"{first}\ncat\ndog".encode()}, split)
        assert dataset.classes == (first, "cat", "dog")
    assert caplog.messages == []


@pytest.mark.parametrize(
    ("lines", "labels", "classes"),
    [
        (("label", "cat", "dog"), [0, 1], ("cat", "dog")),
        (("# Exported", "cat", "dog"), [0], ("cat", "dog")),
        (("Pets:", "cat", "dog"), [0], ("cat", "dog")),
        (("background", *OFFICIAL), [1, 10], ("background", *OFFICIAL)),
        (("things", *OFFICIAL), [0, 9], OFFICIAL),
    ],
)
def test_an_ambiguous_line_is_decided_by_its_form_or_by_the_labels(
    read, caplog, lines, labels, classes
):
    dataset = read({"a.bin": labelled(*labels), "classes.txt": "\n".join(lines).encode()})
    assert (dataset.classes, dataset.labels.tolist(), caplog.messages) == (classes, labels, [])


@pytest.mark.parametrize(
    ("lines", "labels"),
    [
        (("#1", "cat", "dog"), [1]),
        (("background", *OFFICIAL), [1, 4]),
        (("label", "cat", "dog"), [1, 2]),
    ],
)
def test_an_ambiguous_line_is_refused_unless_it_is_quoted(read, lines, labels):
    first, *rest = lines
    files = {"a.bin": labelled(*labels)}
    with pytest.raises(FormatError, match=f"{first!r} may be a title or a class"):
        read(files | {"classes.txt": "\n".join(lines).encode()})
    assert read(files | {"classes.txt": "\n".join([f'"{first}"', *rest]).encode()}).classes == lines


@pytest.mark.parametrize("format_", ["binary", "folder"])
@pytest.mark.parametrize(
    "names", [("background", *OFFICIAL), ("name,x", "a,b"), ("{a: b}", "c"), ('["a", "b"]',)]
)
def test_ambiguous_names_survive_a_round_trip(tmp_path, caplog, format_, names):
    cifarkit.write(cifarkit.Dataset(IMAGES[:1], [0], names), tmp_path, format_)
    assert (cifarkit.read(tmp_path).classes, caplog.messages) == (names, [])


@pytest.mark.parametrize(
    "names",
    [
        ("class, economy", "tench, Tinca tinca", "shirt, blue"),
        ("label: a", "no, thanks", "a,b"),
        ("id,name", "shirt, blue", "x,y"),
    ],
)
def test_a_stored_export_whose_bare_names_look_like_a_table_opens(read, names):
    listed = "\n".join([*names, "\n"]).encode()
    dataset = read({"data_batch_1.bin": BATCH, "batches.meta.txt": listed})
    assert (dataset.classes, dataset.labels.tolist()) == (names, [2, 0, 1])


def test_a_table_that_write_cannot_have_made_stays_a_table(read, caplog):
    listed = b"name,description\nant,small\nbee,busy\nowl,wise\n"
    labels = {"labels.csv": b"id,label\n1,2\n2,0\n3,1\n"}

    def in_folders(*folders):
        return {f"{folders[k]}/{k}.png": file for k, file in enumerate(FILES.values())}

    for files in (
        {"data_batch_1.bin": BATCH, "batches.meta.txt": listed},
        {"data_batch_1.bin": BATCH, "classes.txt": listed + b"\n"},
        FILES | labels | {"classes.txt": listed},
        in_folders("owl", "ant", "bee") | {"classes.txt": listed},
        in_folders(2, 0, 1) | {"classes.txt": listed},
    ):
        samples.assert_holds(read(files), IMAGES, [2, 0, 1], ["ant", "bee", "owl"])
    assert caplog.messages == []


def test_a_class_in_angle_brackets_is_not_a_web_page(read):
    files = {"a.bin": BATCH, "classes.txt": b"<unk>\n<pad>\nword\n"}
    assert read(files).classes == ("<unk>", "<pad>", "word")
    with pytest.raises(FormatError, match="saved web page"):
        read(files | {"classes.txt": b"<!DOCTYPE html>\n<html>\n</html>\n"})
