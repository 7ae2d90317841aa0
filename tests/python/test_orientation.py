"""Pictures come upright as by Pillow's `exif_transpose`, unless their source says otherwise."""

import io
import json
import pickle
import struct
import zlib
from pathlib import Path

import numpy as np
import PIL.Image
import PIL.ImageOps
import PIL.PngImagePlugin
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dspack
from dspack import Image, Loader, decode_image
from test_decode_image import assert_close, by_pillow, encode, picture

FIXTURES = Path(__file__).parents[2] / "fixtures" / "orientation"
KINDS = [
    ("JPEG", {}),
    ("JPEG", {"subsampling": 1}),
    ("JPEG", {"progressive": True}),
    ("PNG", {}),
    ("WEBP", {}),
    ("WEBP", {"lossless": True}),
]
STEPS = [
    Image(resize=30),
    Image(resize=(20, 45), center_crop=(25, 31), flip=1.0),
    Image(center_crop=(18, 27)),
    Image(center_crop=(70, 70), mean=0.5),
    Image(random_resized_crop=(24, 32), flip=True),
]


def exif(orientation, endian="<"):
    tags = PIL.Image.Exif()
    tags.endian = endian
    tags[271], tags[274] = "A maker of cameras", orientation
    return tags.tobytes()


def photo(orientation, format="JPEG", size=(83, 61), **options):
    return encode(picture(*size), format, exif=exif(orientation), **options)


def upright(data):
    return PIL.ImageOps.exif_transpose(PIL.Image.open(io.BytesIO(data))).convert("RGB")


def loaded(data, field="data", **options):
    return [batch[field][0] for batch in Loader(data, 1, fields={field: Image(**options)})]


@pytest.mark.parametrize(("format", "options"), KINDS)
def test_every_orientation_comes_upright(format, options, tmp_path):
    files = [photo(it, format, **options) for it in range(1, 9)]
    pack = dspack.write(tmp_path / "p.dspack", [{"data": it} for it in files])
    batches = zip(files, loaded(pack), loaded(pack, exif=False), strict=True)
    for row, (data, turned, stored) in enumerate(batches):
        expected = upright(data)
        assert_close(decode_image(pack[row]["data"]), expected)
        assert_close(turned, expected)
        assert_close(decode_image(data, exif=False), by_pillow(data))
        assert_close(stored, by_pillow(data))
        size = {"height": expected.height, "width": expected.width}
        assert pack.attributes(row, "data") == size | ({"orientation": row + 1} if row else {})


@pytest.mark.parametrize(("format", "options"), KINDS[:4])
@pytest.mark.parametrize("orientation", range(2, 9))
def test_crops_are_those_of_the_upright_picture(format, options, orientation):
    data = photo(orientation, format, **options)
    plain = encode(upright(data), "PNG")
    for seed, steps in enumerate(STEPS + STEPS[-1:] * 5):
        pixels, done = decode_image(data, steps, seed=seed, details=True)
        expected, expected_done = decode_image(plain, steps, seed=seed, details=True)
        np.testing.assert_array_equal(pixels, expected)
        assert done == expected_done


def chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def app1(body):
    return b"\xff\xe1" + struct.pack(">H", len(body) + 2) + body


def places():
    jpeg, png = encode(picture(), "JPEG"), encode(picture(), "PNG")
    scan = jpeg.index(b"\xff\xda")
    xmp = b'<rdf:Description tiff:Make="m" tiff:Orientation="8"/>'
    text = PIL.PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", "<tiff:Orientation>6</tiff:Orientation>")
    long = b"Exif\0\0MM\0*" + struct.pack(">I4xHHHIII", 12, 1, 274, 4, 1, 6, 0)
    return {
        "big-endian": encode(picture(), "JPEG", exif=exif(6, ">")),
        "as a long, after a gap": encode(picture(), "JPEG", exif=long),
        "after the frame header": jpeg[:scan] + app1(exif(6)) + jpeg[scan:],
        "after the pixels": png[:-12] + chunk(b"eXIf", exif(6)[6:]) + png[-12:],
        "with a prefix": png[:33] + chunk(b"eXIf", exif(6)) + png[33:],
        "XMP in a JPEG": encode(picture(), "JPEG", xmp=xmp),
        "XMP in a PNG": encode(picture(), "PNG", pnginfo=text),
        "XMP in a WebP": encode(picture(), "WEBP", xmp=xmp),
        "EXIF before XMP": encode(picture(), "JPEG", xmp=xmp, exif=exif(5)),
    }


@pytest.mark.parametrize("name", places())
def test_the_orientation_is_found_where_pillow_finds_it(name):
    data = places()[name]
    assert upright(data).size == (61, 83)
    assert_close(decode_image(data), upright(data))


def test_exif_that_says_nothing_usable_changes_nothing():
    for tags in (
        exif(0),
        exif(9),
        exif(6)[:20],
        b"Exif\0\0nonsense",
        b"Exif\0\0II*\0\xff\xff\xff\xff",
    ):
        assert_close(decode_image(encode(picture(), "PNG", exif=tags)), picture(), tolerance=0)


# The orientation, the stored size, the stated size, and whether the picture is then turned.
STATED = [
    (6, (48, 32), (32, 48), True),
    (6, (48, 32), (48, 32), False),
    (8, (48, 32), (48, 32), False),
    (6, (32, 32), (32, 32), True),
    (3, (48, 32), (48, 32), True),
    (6, (48, 32), (96, 64), True),
]


def annotated(folder):
    images = []
    for number, (orientation, size, (width, height), _) in enumerate(STATED):
        (folder / f"{number}.jpg").write_bytes(photo(orientation, size=size))
        images.append(
            {"id": number, "file_name": f"{number}.jpg", "width": width, "height": height}
        )
    return images


def from_coco(folder):
    boxes = [{"id": 1, "image_id": 0, "bbox": [23, 39, 8, 8], "category_id": 1}]
    (folder / "labels.json").write_text(
        json.dumps({"images": annotated(folder), "annotations": boxes})
    )
    return dspack.convert(folder / "labels.json", folder / "p.dspack", format="coco")


def from_a_manifest(folder):
    rows = [
        {**it, "width": str(it["width"]), "height": it["height"] * 1.0} for it in annotated(folder)
    ]
    (folder / "m.jsonl").write_text("".join(json.dumps(it) + "\n" for it in rows))
    return dspack.convert(folder / "m.jsonl", folder / "p.dspack", embed="file_name")


def with_data_first(folder):
    return [{"data": (folder / it["file_name"]).read_bytes(), **it} for it in annotated(folder)]


def from_parquet(folder):
    pq.write_table(pa.Table.from_pylist(with_data_first(folder)), folder / "t.parquet")
    return dspack.convert(folder / "t.parquet", folder / "p.dspack")


def from_python(folder):
    return dspack.write(folder / "p.dspack", with_data_first(folder))


def expected_pictures(pack):
    files = [bytes(row["data"]) for row in pack]
    return [(upright if it[3] else by_pillow)(data) for data, it in zip(files, STATED, strict=True)]


def assert_decodes(data, expected):
    for row, pixels, image in zip(data, loaded(data), expected, strict=True):
        assert_close(pixels, image)
        assert_close(decode_image(row["data"]), image)
        assert_close(decode_image(pickle.loads(pickle.dumps(row))["data"]), image)


@pytest.mark.parametrize("source", [from_coco, from_a_manifest, from_parquet, from_python])
def test_a_stated_size_that_fits_only_the_stored_picture_keeps_it_so(source, tmp_path):
    pack = source(tmp_path)
    expected = expected_pictures(pack)
    alone = pack.select("data")
    saved = alone.save(tmp_path / "saved.dspack")
    written = dspack.write(tmp_path / "written.dspack", alone.map(lambda row: row))
    for data in pack, alone, saved, written:
        assert_decodes(data, expected)
        for row, image in enumerate(expected):
            found = data.attributes(row, "data")
            assert (found["width"], found["height"]) == image.size
            assert_close(decode_image(data.read(row, "data")), image)
            assert_close(decode_image(data.view(row, "data")), image)
    assert [row["data"] for row in pack] == [(tmp_path / f"{n}.jpg").read_bytes() for n in range(6)]
    [batch] = Loader(alone, len(pack))
    for data, image in zip(batch["data"], expected, strict=True):
        assert_close(decode_image(data), image)


def test_a_pack_of_the_first_release_decodes_alike():
    pack = dspack.open(FIXTURES / "coco-0.1.dspack")
    assert pack.attributes(0, "data") == {"height": 32, "width": 48}
    assert_decodes(pack, expected_pictures(pack))
    assert_decodes(pack.select("data"), expected_pictures(pack))
