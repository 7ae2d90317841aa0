"""`decode_image` against Pillow. The tolerances are those of docs/decoding.md."""

import io
import math
import pickle
import random
import struct
import zlib
from pathlib import Path

import numpy as np
import PIL.Image
import pytest

import dspack
from dspack import Image, decode_image

FIXTURES = Path(__file__).parents[2] / "fixtures"
BILINEAR = PIL.Image.Resampling.BILINEAR
RESIZE_TOLERANCE = 1


def picture(width=83, height=61, mode="RGB"):
    """Smooth colours with some noise and some hard edges."""
    rng = np.random.default_rng(width)
    coarse = PIL.Image.fromarray(rng.integers(0, 256, (5, 7, 4), dtype="uint8"), "CMYK")
    values = np.array(coarse.resize((width, height), BILINEAR)) // 4 * 3
    values += rng.integers(0, 60, values.shape, dtype="uint8")
    values[height // 3 : height // 2, width // 4 : width // 2] = (255, 0, 0, 0)
    image = PIL.Image.fromarray(values)
    return image.convert(mode) if "A" in mode else image.convert("RGB").convert(mode)


def encode(image, format, **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def by_pillow(data):
    return PIL.Image.open(io.BytesIO(data)).convert("RGB")


def assert_close(pixels, image, tolerance=0):
    expected = np.asarray(image).transpose(2, 0, 1)
    assert (pixels.dtype, pixels.shape) == ("uint8", expected.shape)
    assert abs(pixels.astype(int) - expected).max() <= tolerance


FILES = [
    *(("JPEG", "RGB", {"subsampling": it, "quality": 90}) for it in (0, 1, 2)),
    ("JPEG", "RGB", {"progressive": True}),
    ("JPEG", "RGB", {"optimize": True, "quality": 10}),
    ("JPEG", "RGB", {"restart_marker_blocks": 3}),
    ("JPEG", "RGB", {"keep_rgb": True}),
    ("JPEG", "L", {}),
    ("JPEG", "L", {"progressive": True}),
    ("JPEG", "CMYK", {}),
    ("MPO", "RGB", {"save_all": True, "append_images": [picture(20, 20)]}),
    *(("PNG", mode, {}) for mode in ["1", "L", "LA", "P", "RGB", "RGBA"]),
    ("PNG", "L", {"transparency": 100}),
    ("WEBP", "RGB", {}),
    ("WEBP", "RGBA", {}),
    ("WEBP", "RGB", {"lossless": True}),
    ("WEBP", "RGBA", {"lossless": True, "exact": True}),
]


@pytest.mark.parametrize(("format", "mode", "options"), FILES)
def test_what_pillow_writes(format, mode, options, tmp_path):
    sizes = [(83, 61), (64, 48), (50, 34), (1, 1), (2, 40), (4, 3), (40, 1)]
    files = [encode(picture(*size, mode), format, **options) for size in sizes]
    dspack.write(tmp_path / "images.dspack", files)
    pack = dspack.open(tmp_path / "images.dspack")
    for row, (width, height) in enumerate(sizes):
        assert pack.attributes(row) == {"height": height, "width": width}
        assert_close(decode_image(pack.view(row)), by_pillow(files[row]))


@pytest.mark.parametrize("format", ["PNG", "WEBP"])
@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
def test_an_animation_gives_its_first_image(format, mode):
    first = picture(mode=mode)
    data = encode(first, format, save_all=True, append_images=[first.rotate(90)], lossless=True)
    assert_close(decode_image(data), by_pillow(data))


def png(width, height, depth, colour, rows, interlaced=False):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = struct.pack(">4sIIBBBBB", b"IHDR", width, height, depth, colour, 0, 0, interlaced)
    pixels = b"IDAT" + zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    return b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(pixels) + chunk(b"IEND")


@pytest.mark.parametrize(("colour", "channels"), [(0, 1), (4, 2), (2, 3), (6, 4)])
def test_pngs_of_16_bits_and_interlaced(colour, channels):
    values = (2 ** np.random.default_rng(0).uniform(0, 16, (9, 11, channels))).astype(">u2")
    passes = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2)]
    adam7 = [row for y, x, dy, dx in [*passes, (1, 0, 2, 1)] for row in values[y::dy, x::dx]]
    for data in png(11, 9, 16, colour, values), png(11, 9, 16, colour, adam7, interlaced=True):
        # Pillow clips plain grey.
        grey = PIL.Image.fromarray((values[..., 0] >> 8).astype("uint8")).convert("RGB")
        assert_close(decode_image(data), grey if channels == 1 else by_pillow(data))


@pytest.mark.parametrize("options", [{}, {"transparency": 0}])
def test_a_scan_of_16_bits_keeps_its_greys(options, tmp_path):
    ramp = np.arange(4096).reshape(64, 64) * 16
    scan = encode(PIL.Image.fromarray(ramp.astype("uint16")), "PNG", **options)
    (tmp_path / "scan.png").write_bytes(scan)
    pack = dspack.convert(tmp_path / "scan.png", tmp_path / "scan.dspack")
    [batch] = dspack.Loader(pack, fields={"data": Image()})
    for pixels in batch["data"][0], decode_image(scan):
        assert abs(pixels - ramp / 257).max() < 1
        assert len(np.unique(pixels)) == 256


def centre(image, height, width):
    """Rounded as torchvision does."""

    def start(excess):
        return round(excess / 2) if excess >= 0 else -(-excess // 2)

    left, top = start(image.width - width), start(image.height - height)
    return image.crop((left, top, left + width, top + height))


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
def test_resize_and_centre_crop(format):
    rng = random.Random(0)
    for _ in range(60):
        data = encode(picture(rng.randint(5, 120), rng.randint(5, 120)), format)
        image, side = by_pillow(data), rng.randint(1, 90)
        resize = rng.choice([None, side, (side, rng.randint(1, 90))])
        crop = rng.choice([None, (rng.randint(1, 90), rng.randint(1, 90))])
        if resize == side:
            image = image.resize([side * it // min(image.size) for it in image.size], BILINEAR)
        elif resize:
            image = image.resize(resize[::-1], BILINEAR)
        if crop:
            image = centre(image, *crop)
        pixels, done = decode_image(data, resize=resize, center_crop=crop, flip=0.5, details=True)
        assert_close(pixels[:, :, ::-1] if done["flipped"] else pixels, image, RESIZE_TOLERANCE)


def test_details_say_where_a_point_lands():
    image = PIL.Image.new("L", (300, 200))
    image.paste(255, (120, 70, 130, 80))
    data = encode(image, "PNG")
    for options in (
        Image(resize=100, center_crop=(80, 160), flip=1.0),
        Image(center_crop=(231, 91)),
        Image(random_resized_crop=128, scale=(0.6, 0.9), flip=1.0),
    ):
        pixels, done = decode_image(data, options, seed=1, details=True)
        (left, top, width, height), (rows, columns) = done["crop"], pixels.shape[1:]
        x, y = (125 - left) * columns / width, (75 - top) * rows / height
        found = [np.average(at + 0.5, weights=pixels[0]) for at in np.indices((rows, columns))]
        assert found == pytest.approx([y, columns - x if done["flipped"] else x], abs=0.1)
        assert done["source_size"] == (200, 300)


@pytest.mark.parametrize("subsampling", [0, 1, 2])
def test_random_resized_crop_is_pillows_crop_and_resize(subsampling):
    data = encode(picture(150, 110), "JPEG", subsampling=subsampling)
    options = Image(random_resized_crop=(40, 56), flip=True)
    for seed in range(40):
        pixels, done = decode_image(data, options, seed=seed, details=True)
        left, top, width, height = done["crop"]
        image = by_pillow(data).crop((left, top, left + width, top + height))
        image = image.resize((56, 40), BILINEAR)
        upright = pixels[:, :, ::-1] if done["flipped"] else pixels
        assert_close(upright, image, RESIZE_TOLERANCE)
        np.testing.assert_array_equal(pixels, decode_image(data, options, seed=seed))


@pytest.mark.parametrize("subsampling", [0, 1, 2])
def test_any_part_of_a_jpeg_has_pillows_pixels(subsampling):
    rng, noise = random.Random(subsampling), np.random.default_rng(0)
    for _ in range(100):
        width, height = rng.randint(1, 90), rng.randint(1, 70)
        harsh = PIL.Image.fromarray(noise.integers(0, 2, (height, width, 3), dtype="uint8") * 255)
        coding = {"quality": rng.choice([5, 50, 90, 100]), "optimize": rng.random() < 0.5}
        image = rng.choice([harsh, picture(width, height)])
        data = encode(image, "JPEG", subsampling=subsampling, **coding)
        crop = rng.randint(1, height), rng.randint(1, width)
        assert_close(decode_image(data), by_pillow(data))
        assert_close(decode_image(data, center_crop=crop), centre(by_pillow(data), *crop))


def test_crops_and_flips_have_the_usual_distribution():
    def described(rng, width, height):
        while True:
            area, ratio = rng.uniform(0.08, 1) * width * height, (4 / 3) ** rng.uniform(-1, 1)
            w, h = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
            if w <= width and h <= height:
                return rng.randint(0, width - w), rng.randint(0, height - h), w, h

    data, rng = encode(PIL.Image.new("1", (60, 45)), "PNG"), random.Random(0)
    options = Image(random_resized_crop=1, flip=0.25)
    done = [decode_image(data, options, seed=seed, details=True)[1] for seed in range(3000)]
    samples = [it["crop"] for it in done], [described(rng, 60, 45) for _ in done]
    ours, theirs = (np.percentile(it, [5, 25, 50, 75, 95], axis=0) for it in samples)
    assert abs(ours - theirs).max() <= 1.5
    assert np.mean([it["flipped"] for it in done]) == pytest.approx(0.25, abs=0.03)
    # No part of a strip fits, so the middle is taken.
    strip = encode(PIL.Image.new("1", (900, 3)), "PNG")
    assert decode_image(strip, options, details=True)[1]["crop"] == (448, 0, 4, 3)


def test_normalisation():
    data, mean, std = encode(picture(), "PNG"), (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
    plain = decode_image(data, center_crop=70) / 255
    pixels = decode_image(data, center_crop=70, mean=mean, std=np.array(std))
    assert pixels.dtype == "float32"
    expected = (plain - np.reshape(mean, (3, 1, 1))) / np.reshape(std, (3, 1, 1))
    np.testing.assert_allclose(pixels, expected, atol=1e-6)
    np.testing.assert_allclose(decode_image(data, center_crop=70, mean=0), plain, atol=1e-7)


def test_ycck_and_cmyk_without_adobes_mark():
    data = encode(picture(mode="CMYK"), "JPEG")
    transform = data.index(b"Adobe") + 11
    for other in data[:transform] + b"\2" + data[transform + 1 :], data.replace(b"Adobe", b"Other"):
        assert_close(decode_image(other), by_pillow(other))


def test_a_jpeg_with_stray_bytes_still_decodes():
    data = encode(picture(), "JPEG")
    tables = data.index(b"\xff\xc4")
    for odd in (
        data[:tables] + b"stray bytes" + data[tables:],
        data[:-2] + b"stray bytes" + data[-2:],
        data + b"a trailer",
    ):
        assert_close(decode_image(odd), by_pillow(odd))


@pytest.mark.parametrize("path", sorted((FIXTURES / "images").iterdir()), ids=lambda it: it.name)
def test_a_file_that_is_cut_short_is_an_error_even_below_the_crop(path):
    data = path.read_bytes()
    for length in range(20, len(data) - 20, 7):
        with pytest.raises(dspack.Error, match="is damaged"):
            decode_image(data[:length], center_crop=2)


def test_other_data_and_absurd_sizes_are_refused():
    with pytest.raises(dspack.Error, match=r"not a JPEG, PNG, .* image: it starts with `qoif"):
        decode_image(encode(picture(), "QOI"))
    for header, what in (b"\xc9\0\x11\x08", "arithmetic"), (b"\xc1\0\x11\x0c", "other than 8 bits"):
        with pytest.raises(dspack.Error, match=f"a JPEG with {what}"):
            decode_image(encode(picture(), "JPEG").replace(b"\xc0\0\x11\x08", header))
    with pytest.raises(dspack.Error, match=r"is 100000 pixels wide and 90000 high.*`max_pixels`"):
        decode_image(png(100_000, 90_000, 8, 0, []), resize=(8, 8))
    with pytest.raises(dspack.Error, match="the resized image would be 9000000 pixels wide"):
        decode_image(encode(PIL.Image.new("1", (9000, 1)), "PNG"), resize=1000)
    with pytest.raises(dspack.Error, match="over the limit of 5000"):
        decode_image(encode(picture(), "JPEG"), max_pixels=5000)


def test_options_are_checked_and_pickle():
    options = Image(resize=256, center_crop=224, flip=True, mean=[0.5, 0.5, 0.5])
    expected = "dspack.Image(resize=256, center_crop=(224, 224), flip=0.5, mean=(0.5, 0.5, 0.5))"
    assert repr(options) == expected
    assert {pickle.loads(pickle.dumps(options))} == {options}
    for wrong, error, message in [
        ({"resize": 0}, ValueError, "`resize` has from 1 to `max_pixels` pixels"),
        ({"resize": 0.5}, TypeError, "`resize` takes an integer"),
        ({"center_crop": (1, 2, 3)}, ValueError, "`center_crop` has 2 values, not 3"),
        ({"resize": 9, "random_resized_crop": 9}, ValueError, "replaces `resize`"),
        ({"random_resized_crop": 9, "scale": (1, 0.5)}, ValueError, "two rising numbers"),
        ({"scale": (0.5, 1)}, ValueError, "need `random_resized_crop`"),
        ({"flip": 2}, ValueError, "`flip` is from 0 to 1"),
        ({"std": 0}, ValueError, "`std` is above 0"),
        ({"size": 9}, TypeError, "no option 'size'; it takes 'resize'"),
    ]:
        with pytest.raises(error, match=message):
            Image(**wrong)
    with pytest.raises(TypeError, match=r"the options are a dspack\.Image"):
        decode_image(b"", dspack.Audio())
