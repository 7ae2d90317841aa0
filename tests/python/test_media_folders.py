"""Folders of images, audio and video with splits or metadata, ImageNet's tars, and COCO's ZIPs."""

import gzip
import json

import pytest

import dspack
from downloads import photo, put, run, sound, tar
from hinted import below, convert, refuse, working_folder, zipped  # noqa: F401


def video(seed):
    return b"\0\0\0\x18ftypisom\0\0\2\0isommp41\0\0\1\x08mdat" + bytes([seed]) * 256


def classes_of(pack):
    return [pack.metadata["classes"][row["label"]] for row in pack]


@pytest.mark.parametrize(
    ("field", "extension", "make"), [("audio", "flac", sound), ("video", "mp4", video)]
)
def test_recordings_are_labelled_by_their_folders(here, field, extension, make):
    names = [
        f"{it}.{extension}" for it in ("test/no/1", "train/go/1", "train/no/1", "train/no/test2")
    ]
    files = {name: make(n) for n, name in enumerate(names)}
    clutter = {"README.md": "", "train/.cache/x": "", ".DS_Store": ""}
    put(here, below("set", files | clutter) | {"a.zip": zipped(files), "a.tgz": tar(files)})
    for source in ("set", "a.zip", "a.tgz"):
        arguments = f"{source} --from {field}folder"
        hints = refuse(arguments, "several splits: `train`, `test`")
        pack = convert(f"{arguments} {hints[0]}", says=["3 rows"])
        assert list(pack) == [
            {"path": it, "label": int("no" in it), field: files[it]} for it in names[1:]
        ]
        assert classes_of(convert(f"{arguments} {hints[1]}", says=["1 row"])) == ["no"]
    fields = json.loads(run("info", pack.path, "--json").stdout)
    assert f'"{field}"' in json.dumps(fields).replace(f'"name": "{field}"', "")
    convert("set/train", says=[f"--from {field}folder"])
    assert list(convert(f"set/train/no --from {field}folder")[0]) == ["path", field]
    assert convert(f"set/train --from {field}folder --classes no,up,go")[0]["label"] == 2


def test_files_at_different_depths_have_no_label(here):
    put(here / "set", {"a/1.wav": sound(1), "b/c/1.wav": sound(2)})
    assert "label" not in convert("set --from audiofolder", says=["different depths"])[0]
    refuse("set --from videofolder", "no file in it ends in mp4")


def test_image_splits_as_kaggle_and_tiny_imagenet_have_them(here):
    names = ["train/ant/images/1.jpg", "train/train/images/1.jpg", "val/images/1.jpg", "test/1.jpg"]
    put(here / "set", {name: photo(name) for name in names})
    hints = refuse("set --from imagefolder", "`train`, `validation`, `test`")
    assert classes_of(convert(f"set --from imagefolder {hints[0]}")) == ["ant", "train"]
    assert list(convert("set --from imagefolder --split test")[0]) == ["path", "data"]
    assert classes_of(convert("set/train --from imagefolder")) == ["ant", "train"]
    assert classes_of(convert("set --split train")) == ["ant", "train"]
    assert len(convert("set --from imagefolder --classes train,val,test")) == 4


CLIPS = {
    "train/1.wav": sound(1, "WAV"),
    "train/2.wav": sound(2, "WAV"),
    "test/1.wav": sound(3, "WAV"),
}


def test_metadata_gives_the_rows_wherever_it_lies(here):
    own = {
        "train/metadata.csv": "file_name,text\n2.wav,two\n1.wav,one\n",
        "test/metadata.csv": "file_name,text\n1.wav,x\n",
    }
    shared = {"metadata.csv": "file_name,text\ntrain/2.wav,two\ntest/1.wav,x\ntrain\\1.wav,one\n"}
    for number, metadata in enumerate([own, shared]):
        files = below(f"set{number}", CLIPS | metadata)
        put(here, files | {"a.zip": zipped(files), "a.tar": tar(files, "w"), "a.tgz": tar(files)})
        for source in (f"set{number}", "a.zip --from audiofolder", "a.tar --from audiofolder"):
            pack = convert(f"{source} {refuse(source, 'several splits')[0]}")
            assert [(row["text"], row["audio"]) for row in pack] == [
                ("two", CLIPS["train/2.wav"]),
                ("one", CLIPS["train/1.wav"]),
            ]
            assert dspack.decode_audio(pack, row=0)[0].size == 800
        assert len(convert(f"set{number} --split all")) == 3
        assert list(convert(f"set{number} --split test --no-embed")[0]) == ["file_name", "text"]
        hints = refuse("a.tgz --from audiofolder --split train", "metadata.csv")
        assert (
            len(convert(f"a.tgz --from audiofolder --split train {hints[0]}", says=["skipped"]))
            == 2
        )


def test_bad_metadata_is_named(here):
    rows = [{"file_name": it} for it in ("1.mp4", "gone.mp4", "../own.mp4")]
    put(here / "set", {"1.mp4": video(1), "2.mp4": video(2), "../own.mp4": video(3)})

    def list_only(*numbers):
        put(here / "set", {"metadata.jsonl": "\n".join(json.dumps(rows[it]) for it in numbers)})

    list_only(0)
    assert list(convert("set", says=["no row of the metadata names: 1"])) == [
        rows[0] | {"video": video(1)}
    ]
    list_only(0, 1)
    refuse("set", "`set/metadata.jsonl`, line 2", "set/gone.mp4")
    assert len(convert("set --on-error skip", says=["1 bad row"])) == 1
    list_only(0, 2)
    assert convert("set " + refuse("set", "leads outside")[0])[1]["video"] == video(3)
    put(here / "set", {"metadata.jsonl": '{"name": "1.mp4"}'})
    hints = refuse("set --from videofolder", "no column `file_name`")
    assert len(convert(f"set --from videofolder {hints[0]}", says=["skipped"])) == 2


@pytest.mark.parametrize(
    ("format", "extension", "make"), [("imagefolder", "jpg", photo), ("audiofolder", "flac", sound)]
)
def test_a_held_out_folder_cannot_number_its_classes_otherwise(here, format, extension, make):
    splits = {"train": "ant bee cat", "val": "ant cat", "test": "ant bee", "dev": "dog eel"}
    folders = [f"{split}/{name}" for split, names in splits.items() for name in names.split()]
    put(here, {f"set/{it}/1.{extension}": make(n) for n, it in enumerate(folders)})

    def labels(arguments):
        return [row["label"] for row in convert(f"{arguments} --from {format}")]

    cause = "the class `cat` would have the label 1, but has 2 in `set/train`"
    split, _ = refuse(f"set/val/ --from {format}", cause)
    assert labels(f"set {split}") == labels("set/val --classes ant,bee,cat") == [0, 2]
    assert labels("set/train") == [0, 1, 2]
    assert labels("set/test") == labels("set/dev") == [0, 1]


def test_a_table_that_is_only_named_like_metadata_leaves_the_classes(here):
    put(here / "set", {"a/1.jpg": photo(1), "b/1.jpg": photo(2), "metadata.csv": "id,y\n1,0\n"})
    assert classes_of(convert("set --from imagefolder", says=["no `file_name`"])) == ["a", "b"]


def test_a_tar_of_a_tar_for_each_class(here):
    images = {
        name: {f"{name}_{n}.JPEG": photo(name + str(n), (90, 90)) for n in (1, 2)}
        for name in ("n02", "n01")
    }
    inner = {f"{name}.tar": tar(files, "w") for name, files in images.items()}
    packed = {f"{name}.gz": gzip.compress(content) for name, content in inner.items()}
    put(
        here,
        below("extracted", inner)
        | {"a.tar": tar(inner, "w"), "b.tar.gz": tar(below("winter", inner))},
    )
    put(here, {"c.zip": zipped(packed)})
    wanted = {
        f"{name}/{file}": (int(name[-1]) - 1, data)
        for name in images
        for file, data in images[name].items()
    }
    for source in ("a.tar", "b.tar.gz", "c.zip", "extracted"):
        pack = convert(f"{source} --from imagefolder")
        assert pack.metadata["classes"] == ["n01", "n02"]
        assert {
            row["path"].removeprefix("winter/"): (row["label"], row["data"]) for row in pack
        } == wanted
    convert("a.tar", says=["--from imagefolder"])
    assert (
        classes_of(convert("a.tar --from imagefolder --exclude n01", says=["rules out"]))
        == ["n02"] * 2
    )
    put(here, {"a.tar": tar(inner | {"n01.tar": inner["n01.tar"][:2000]}, "w")})
    refuse("a.tar --from imagefolder", "`a.tar`, member `n01.tar`", "cut short")


@pytest.mark.parametrize(
    ("parts", "classes"),
    [
        (
            ["train/ant/images/1 train/bee/images/1", "train/cow/images/1 train/cow/images/2"],
            "ant bee cow cow",
        ),
        (["cow/a/1 cow/b/1", "ant/a/1 bee/a/1"], "cow cow ant bee"),
        (["set/ant/images/1", "set/bee/images/1"], "ant bee"),
        (["set/ant/a/1 set/ant/b/1", "set/bee/c/1 set/bee/d/1"], "ant ant bee bee"),
        (["set/ant/1 set/bee/1", "set/bee/2"], "ant bee bee"),
        (["set/train/ant/1 set/train/bee/1", "set/val/cow/1"], "ant bee cow"),
        (["ant/1 bee/1", "more/ant/2 more/cow/1"], "ant bee ant cow"),
    ],
)
def test_an_image_folder_that_was_cut_into_zips(here, parts, classes):
    for number, names in enumerate(parts):
        put(
            here / "parts",
            {f"{number}.zip": zipped({f"{it}.jpg": photo(it) for it in names.split()})},
        )
    for sources in ("parts/0.zip parts/1.zip", "parts"):
        assert classes_of(convert(f"{sources} --from imagefolder")) == classes.split()


def coco(split, name=None):
    url = f"http://images.cocodataset.org/{split}/1.jpg"
    image = {"id": 1, "file_name": "1.jpg", "coco_url": url}
    return json.dumps(
        {"images": [image], "annotations": [{"image_id": 1, "of": name}], "categories": []}
    )


@pytest.fixture
def downloaded(here):
    kinds, splits = ("captions", "instances", "person_keypoints"), ("train2017", "val2017")
    annotations = {f"annotations/{a}_{b}.json": coco(b, a) for a in kinds for b in splits}
    tests = {
        f"annotations/image_info_{it}2017.json": coco("test2017") for it in ("test", "test-dev")
    }
    files = {f"{it}.zip": zipped({f"{it}/": "", f"{it}/1.jpg": it}) for it in (*splits, "test2017")}
    put(here / "coco", files | {"annotations_trainval2017.zip": zipped(annotations)})
    put(here / "coco", {"image_info_test2017.zip": zipped(tests)})
    return annotations | tests


def only_row(arguments):
    (row,) = convert(f"{arguments} --from coco", says=["1 row"])
    return row["data"].decode(), row["annotations"][0]["of"]


def test_coco_from_its_zips(downloaded):
    annotations = "coco/annotations_trainval2017.zip"
    assert only_row(f"{annotations} coco/val2017.zip") == ("val2017", "instances")
    assert only_row(f"{annotations} --split val2017") == ("val2017", "instances")
    assert only_row("coco --split train") == ("train2017", "instances")
    assert only_row("coco --include captions_val2017.json") == ("val2017", "captions")
    assert (
        only_row("coco --split test-dev2017")
        == only_row("coco --split test2017")
        == ("test2017", None)
    )
    hints = refuse(f"{annotations} --from coco", "several annotation files")
    assert only_row(f"{annotations} {hints[0]}") == ("train2017", "instances")
    hints = refuse("coco --from coco --split val2014", "split `val2014`")
    assert only_row(f"coco --split val2014 {hints[0]}") == ("train2017", "instances")
    hints = refuse("coco --from coco --include 'captions_*'", "several annotation files")
    assert only_row(f"coco --include 'captions_*' {hints[0]}") == ("train2017", "captions")
    refuse("coco/val2017.zip --from coco", "no annotation file")


def test_coco_with_its_annotations_extracted(here, downloaded):
    put(
        here / "coco",
        downloaded | {"lvis_v1_val.json": coco("train2017").replace("file_name", "x")},
    )
    source = "coco/annotations/instances_val2017.json"
    for more in ("", "--root coco/val2017.zip", "coco/val2017.zip"):
        assert only_row(f"{source} {more}") == ("val2017", "instances")
    assert only_row("coco/lvis_v1_val.json") == ("train2017", None)
    test_dev = "coco/annotations/image_info_test-dev2017.json"
    assert (
        only_row(test_dev) == only_row(f"{test_dev} --root coco/test2017.zip") == ("test2017", None)
    )
    put(here, {"coco/test2017/1.jpg": "extracted"})
    assert only_row(test_dev) == only_row(f"{test_dev} --root coco") == ("extracted", None)


def test_coco_as_roboflow_exports_it(here):
    files = {"_annotations.coco.json": coco("x")}
    put(
        here,
        {
            "a.zip": zipped(
                below("train", files | {"1.jpg": "t"}) | below("valid", files | {"1.jpg": "v"})
            )
        },
    )
    assert only_row("a.zip --split valid") == only_row("a.zip --split validation") == ("v", None)
    assert only_row("a.zip " + refuse("a.zip --from coco")[0]) == ("t", None)
