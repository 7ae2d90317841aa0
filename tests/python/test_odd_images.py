"""Whatever `imagefolder` takes has Pillow's pixels: more formats, odd ends and samplings."""

import io
import struct
from pathlib import Path

import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest

import dspack
from dspack import Image, Loader, decode_image
from test_decode_image import assert_close, by_pillow, centre, encode, picture

ODD = Path(__file__).parents[2] / "fixtures" / "odd-media"


def assert_like_pillow(data, tmp_path):
    expected = PIL.ImageOps.exif_transpose(PIL.Image.open(io.BytesIO(data))).convert("RGB")
    assert_close(decode_image(data), expected)
    assert_close(decode_image(data, center_crop=(3, 2)), centre(expected, 3, 2))
    pack = dspack.write(tmp_path / "one.dspack", [data], overwrite=True)
    assert (pack.attributes(0)["width"], pack.attributes(0)["height"]) == expected.size


WRITTEN = [
    *(("GIF", mode, {}) for mode in ["1", "L", "P"]),
    ("GIF", "P", {"interlace": False, "transparency": 3, "comment": b"c" * 600}),
    ("GIF", "P", {"save_all": True, "append_images": [picture(20, 20)], "loop": 0}),
    *(("BMP", mode, {}) for mode in ["1", "L", "P", "RGB", "RGBA"]),
    *(("PPM", mode, {}) for mode in ["1", "L", "RGB"]),
    *(("TIFF", mode, {}) for mode in ["1", "L", "LA", "P", "PA", "RGB", "RGBA", "CMYK", "I", "F"]),
    *(
        ("TIFF", "RGB", {"compression": it})
        for it in ["tiff_lzw", "tiff_adobe_deflate", "packbits"]
    ),
    *(("TIFF", mode, {"compression": "jpeg"}) for mode in ["L", "RGB", "YCbCr"]),
    ("TIFF", "1", {"compression": "group4"}),
    ("TIFF", "P", {"compression": "tiff_lzw"}),
    ("TIFF", "P", {"big_tiff": True}),
    ("TIFF", "RGB", {"save_all": True, "append_images": [picture(20, 20)]}),
    *(("TIFF", "RGB", {"tiffinfo": {274: it}}) for it in (3, 6, 7)),
]


@pytest.mark.parametrize(("format", "mode", "options"), WRITTEN)
def test_what_pillow_writes(format, mode, options, tmp_path):
    for size in (37, 22), (8, 30), (1, 1):
        assert_like_pillow(encode(picture(*size, mode), format, **options), tmp_path)


@pytest.mark.parametrize(
    "name", sorted(it.name for it in ODD.iterdir() if it.suffix in (".jpg", ".tif", ".bmp"))
)
def test_what_other_encoders_write(name, tmp_path):
    data = (ODD / name).read_bytes()
    assert_like_pillow(data, tmp_path)
    with pytest.raises(dspack.Error):
        decode_image(data[:-150], center_crop=2)


def bmp(width, height, bits, compression, palette, pixels):
    start = 54 + len(palette)
    info = struct.pack(
        "<IiiHHII8xI4x", 40, width, height, 1, bits, compression, 0, len(palette) // 4
    )
    return struct.pack("<2sI4xI", b"BM", start + len(pixels), start) + info + palette + pixels


def by_hand():
    gif = bytearray(encode(picture(9, 7, "P"), "GIF"))
    image = gif.index(b",\0\0\0\0\x09\0\x07\0")
    gif[image + 1 : image + 5] = struct.pack("<HH", 3, 2)
    palette = bytes(range(40, 104))
    # One coding unit of three grey blocks and two of colour, in the standard Huffman codes.
    jpeg = bytearray(encode(PIL.Image.new("RGB", (24, 8), "grey"), "JPEG", subsampling=0))
    jpeg[jpeg.index(b"\xff\xc0") + 11] = 0x31
    codes = int(("001010" * 3 + "0000" * 2).ljust(32, "1"), 2).to_bytes(4)
    return {
        "JPEG sampled 3x1": bytes(jpeg[: jpeg.index(b"\xff\xda") + 14]) + codes + b"\xff\xd9",
        "GIF beyond its screen": bytes(gif),
        "GIF within its screen": bytes(gif[:6] + struct.pack("<HH", 20, 15) + gif[10:]),
        "BMP from the top": bmp(1, -2, 24, 0, b"", b"abc\0def\0"),
        "BMP of 4 bits": bmp(3, 2, 4, 0, palette, b"\x12\x30\0\0\xfe\xd0\0\0"),
        "BMP in runs": bmp(4, 2, 8, 1, palette, b"\3\1\1\2\0\0\0\4\5\6\7\x08\0\0\0\1"),
        "plain PBM": b"P1\n3 2\n1 0 1\n010\n",
        "plain PGM": b"P2\n# two\n# comments\n3 2\n15\n0 1 2\n7 8 15\n",
        "plain PPM": b"P3 2 1 255 1 2 3 250 251 252\n",
        "PPM of 16 bits": b"P6\r\n2 1\n65535\n" + bytes(range(100, 220, 10)),
    }


@pytest.mark.parametrize("name", by_hand())
def test_rarer_layouts(name, tmp_path):
    assert_like_pillow(by_hand()[name], tmp_path)


@pytest.mark.parametrize(("format", "dtype"), [("TIFF", "<u2"), ("TIFF", ">u2"), ("PPM", "<u2")])
def test_grey_of_16_bits_is_scaled(format, dtype):
    ramp = np.arange(4096).reshape(64, 64) * 16
    pixels = decode_image(encode(PIL.Image.fromarray(ramp.astype(dtype)), format))
    np.testing.assert_array_equal(pixels, [ramp >> 8] * 3)


@pytest.mark.parametrize(
    ("format", "options", "cuts"),
    [
        ("JPEG", {}, [1, 2]),
        ("JPEG", {"progressive": True}, [1, 2]),
        ("JPEG", {"restart_marker_blocks": 2}, [2]),
        ("PNG", {}, [1, 8, 12, 14, 16]),
        ("GIF", {}, [1, 2]),
    ],
)
def test_a_picture_with_all_its_pixels_needs_no_end(format, options, cuts):
    data = encode(picture(), format, **options)
    for odd in [data[:-it] for it in cuts] + [data[: -cuts[-1]] + bytes(it) for it in (8, 5000)]:
        assert_close(decode_image(odd), by_pillow(data))
        assert_close(decode_image(odd, center_crop=9), centre(by_pillow(data), 9, 9))


def test_zeros_and_missing_scans_do_not_pass_for_pixels():
    plain, progressive = (encode(picture(), "JPEG", progressive=it) for it in (False, True))
    for data in plain[:-300] + bytes(5000), progressive[: progressive.rindex(b"\xff\xc4")]:
        with pytest.raises(dspack.Error, match="is damaged"):
            decode_image(data)


def test_an_image_folder_loads_whatever_its_files_are(tmp_path):
    files = {
        "cat/1.jpg": encode(picture(), "GIF"),
        "cat/2.jpg": encode(picture(), "JPEG")[:-2] + bytes(100),
        "cat/3.bmp": encode(picture(), "BMP"),
        "dog/1.pgm": encode(picture(mode="L"), "PPM"),
        "dog/2.ppm": encode(picture(), "PPM"),
        "dog/3.tiff": encode(picture(), "TIFF"),
    }
    for name, data in files.items():
        (tmp_path / "set" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "set" / name).write_bytes(data)
    pack = dspack.convert(tmp_path / "set", tmp_path / "p.dspack", format="imagefolder")
    [batch] = Loader(pack, len(files), fields={"data": Image()})
    for row, (pixels, data) in enumerate(zip(batch["data"], files.values(), strict=True)):
        assert_close(pixels, by_pillow(data))
        assert pack.attributes(row, "data") == {"height": 61, "width": 83}


@pytest.mark.parametrize("name", sorted(it.name for it in ODD.glob("clip.*")))
def test_video_gets_its_type(name, tmp_path):
    data = (ODD / name).read_bytes()
    converted = dspack.convert(ODD / name, tmp_path / "converted.dspack")
    written = dspack.write(tmp_path / "written.dspack", [{"data": data}])
    for pack in converted, written:
        assert "video" in str(pack.schema)
        assert (pack[0]["data"], pack.attributes(0, "data")) == (data, {})
