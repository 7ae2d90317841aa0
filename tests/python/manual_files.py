"""The files that the manual's examples speak of, each a few rows long."""

import gzip
import io
import json
import pickle
import shutil
import tarfile
import zipfile
from pathlib import Path

import h5py
import lmdb
import numpy

import downloads
import dspack
from test_annotations import row
from test_video import film

FIXTURES = Path(__file__).parents[2] / "fixtures"
CLIP = (FIXTURES / "audio/8000_mono.ogg").read_bytes()
PHOTO = (FIXTURES / "images/colour.jpg").read_bytes()
ENTRIES = [
    {
        "seq_name": f"corpus/rec1/seg{number}",
        "file": f"{number}.ogg",
        "text": "the sailor",
        "duration": 0.5 + number,
        "speaker": f"spk{number % 8}",
        "tokens": [number, 2, 3],
    }
    for number in range(40)
]
COPIES = {
    "train": "imagefolder/root",
    "data/train": "kaldi/whole",
    "audio": "kaldi/audio",
    "data/manifests/audio": "lhotse/audio",
    "data/manifests/cuts_train.jsonl.gz": "lhotse/cuts.jsonl.gz",
    "annotations/instances_val2017.json": "coco/instances.json",
    "val2017": "coco/images",
    "corpus/0.tar": "webdataset/shard-000000.tar",
    "align.1.hdf": "returnn-hdf/simple_sparse.hdf",
    "align.2.hdf": "returnn-hdf/simple_sparse.hdf",
}


def lines(*ids):
    rows = ({"id": it, "speaker": "spk7", "audio_filepath": "clips/a.ogg"} for it in ids)
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


CONTENTS = {
    "clips/a.ogg": CLIP,
    "photos/a.jpg": PHOTO,
    "a.jsonl": lines("a"),
    "b.jsonl": lines("b"),
    "manifest.jsonl": lines("a", "b"),
    "rows.jsonl.gz": gzip.compress(lines("a", "b")),
    "part-0.jsonl.gz": gzip.compress(lines("a")),
    "part-1.jsonl.gz": gzip.compress(lines("b")),
    "train_manifest.json": b'{"audio_filepath": "clips/a.ogg", "duration": 0.1, "text": "a"}\n',
    "train.txt": b"a.jpg 3\n",
    "reviews/train.jsonl": lines("a"),
    "reviews/test.jsonl": lines("b"),
    "crawl/0.jsonl.gz": gzip.compress(lines("a")),
    "commands/yes/a.ogg": CLIP,
    "annotated/0.json": lines("a"),
    "annotated/1.json": lines("b"),
    "corpus.jsonl": "".join(f'{{"text": "{"word " * it}"}}\n' for it in range(80)).encode(),
    "train.py": b"",
    "clips.tsv": b"path\tvotes\na.ogg\t2\n",
    "metadata.csv": b"LJ1|Dr. A|Doctor A\nLJ2|B|B\n",
    "Tabelle.csv": "day;Größe\n2021-10-31;1,5\n2021-11-01;NA\n".encode("cp1252"),
    ".local/share/bash-completion/completions/dspack": b"",
}


def make(folder: Path):
    for name, content in CONTENTS.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    for name, fixture in COPIES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        copy = shutil.copytree if (FIXTURES / fixture).is_dir() else shutil.copy
        copy(FIXTURES / fixture, folder / name)
    _archives(folder)
    _arrays(folder)
    _downloads(folder)
    _packs(folder)


def _archives(folder):
    with zipfile.ZipFile(folder / "train.zip", "w") as archive:
        archive.writestr("train.txt", repr(ENTRIES))
        for entry in ENTRIES:
            archive.writestr(f"train/{entry['file']}", CLIP)
    with zipfile.ZipFile(folder / "images.zip", "w") as archive:
        archive.writestr("a.jpg", PHOTO)
    with tarfile.open(folder / "photos.tar.gz", "w:gz") as archive:
        archive.add(folder / "photos", "photos")
    for number in range(4):
        with tarfile.open(folder / f"shard-{number:06}.tar", "w") as archive:
            archive.add(folder / "photos/a.jpg", f"{number}.jpg")
            label = tarfile.TarInfo(f"{number}.cls")
            label.size = 1
            archive.addfile(label, io.BytesIO(b"%d" % number))


def _downloads(folder):
    speech = downloads.tar(downloads.librispeech("train-clean-100"))
    (folder / "train-clean-100.tar.gz").write_bytes(speech)
    downloads.put(folder / "coco8", downloads.yolo())
    with lmdb.open(str(folder / "train.lmdb")) as store, store.begin(write=True) as transaction:
        transaction.put(b"a", pickle.dumps({"label": 1}))


def _arrays(folder):
    images = numpy.zeros((3, 2, 2), "uint8")
    numpy.savez(folder / "mnist.npz", x_train=images, y_train=numpy.arange(3), x_test=images[:1])
    with h5py.File(folder / "images.h5", "w") as file:
        file["images"] = images
    with h5py.File(folder / "utterances.h5", "w") as file:
        file["train/a"], file["train/b"] = numpy.ones((3, 2)), numpy.ones((5, 2))


def _packs(folder):
    pack = dspack.convert(folder / "train.zip", folder / "train.dspack", index="speaker")
    for name in ("parts", "events"):
        (folder / name).mkdir()
    for shard in range(2):
        dspack.convert(folder / "train.zip", folder / f"parts/{shard}.dspack", shard=(shard, 2))
    for name in ("read", "calls"):
        shutil.copy(pack.path, folder / f"{name}.dspack")
    dspack.convert(folder / "photos", folder / "photos.dspack")
    dspack.write(folder / "scenes.dspack", [row()])
    dspack.write(folder / "videos.dspack", [{"video": film(count=3)}])
    alignments = ({"seq_name": entry["seq_name"], "frames": [1, 2]} for entry in ENTRIES)
    dspack.write(folder / "alignments.dspack", alignments, key="seq_name")
    chat = {"labels": [1, 2], "score": None, "speaker": {"history": [1]}}
    dspack.write(folder / "chats.dspack", [chat, {**chat, "labels": [], "score": 0.5}])
    table = dspack.convert(folder / "manifest.jsonl", folder / "table.dspack")
    for name in ("train-0.parquet", "events/0.parquet", "data-00000-of-00001.arrow"):
        dspack.export(table, folder / name)
