"""`decode_audio` against soundfile. The tolerances are those of docs/decoding.md."""

import io
import json
import mmap
import os
import pickle
import random
import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import soundfile

import dspack
from dspack import Audio, decode_audio

FIXTURES = Path(__file__).parents[2] / "fixtures"
AUDIO = FIXTURES / "audio"
CORPUS = Path(os.environ.get("DSPACK_CORPUS", "missing")) / "files" / "audio"
TOLERANCES = {"VORBIS": 5e-6, "MPEG_LAYER_III": 5e-6, "OPUS": 1e-5}
# A decoder that starts in the middle of an Opus stream only converges on the whole file's samples.
OPUS_SEGMENT_TOLERANCE = 2e-3


def sound(frames, channels=1, seed=0):
    """A tone for each channel, in noise that swells and fades, so that the bit rate varies."""
    time, rng = np.arange(frames)[:, None], np.random.default_rng(seed)
    tones = 0.2 * np.sin(time * 0.03 * np.arange(1, channels + 1))
    noise = 0.1 * rng.standard_normal((frames, channels)) * np.sin(time / 9000) ** 4
    return (tones + noise).astype("float32")


def encode(samples, rate, format, subtype=None, **options):
    file = io.BytesIO()
    channels = samples.shape[1]
    with soundfile.SoundFile(file, "w", rate, channels, subtype, format=format, **options) as out:
        # libvorbis keeps all that one call gives it on the stack.
        for start in range(0, len(samples), 10_000):
            out.write(samples[start : start + 10_000])
    return file.getvalue()


def assert_like_soundfile(data):
    with soundfile.SoundFile(io.BytesIO(data)) as file:
        expected = file.read(file.frames, dtype="float32")
        samples, rate = decode_audio(data)
        assert (rate, samples.dtype, samples.shape) == (file.samplerate, "float32", expected.shape)
        np.testing.assert_allclose(samples, expected, rtol=0, atol=TOLERANCES.get(file.subtype, 0))


def attributes_of(data, tmp_path):
    dspack.write(tmp_path / "one.dspack", [data], overwrite=True)
    return dspack.open(tmp_path / "one.dspack").attributes(0)


def assert_attributes_match(data, tmp_path):
    samples, rate = decode_audio(data)
    channels = samples.shape[1] if samples.ndim == 2 else 1
    expected = {"channels": channels, "frames": len(samples), "sample_rate": rate}
    assert attributes_of(data, tmp_path) == expected


NOT_FOR_SOUNDFILE = ["edge_chained.ogg", "edge_flac_in.ogg", "edge_piped.flac"]


@pytest.mark.parametrize("name", json.loads((AUDIO / "expected.json").read_text())["files"])
def test_fixtures(name):
    data = (AUDIO / name).read_bytes()
    if name not in NOT_FOR_SOUNDFILE:
        assert_like_soundfile(data)
    elif name == "edge_chained.ogg":
        second = data.index(b"OggS\0\2", 1)
        links = [soundfile.read(io.BytesIO(link))[0] for link in (data[:second], data[second:])]
        np.testing.assert_allclose(decode_audio(data)[0], np.concatenate(links), atol=5e-6)
    else:
        expected = soundfile.read(AUDIO / "16000_mono.wav", dtype="float32")[0]
        np.testing.assert_array_equal(decode_audio(data)[0], expected)


@pytest.mark.parametrize("path", sorted((FIXTURES / "codecs").iterdir()), ids=lambda it: it.name)
def test_what_other_encoders_write(path):
    if path.name != "32_bits.flac":
        assert_like_soundfile(path.read_bytes())
    else:
        # libsndfile does not read it. The difference of its channels takes 33 bits.
        left = 0.9 * np.sin(np.arange(600) * 0.05)
        np.testing.assert_allclose(decode_audio(path.read_bytes())[0].T, [left, -left], atol=1e-7)


@pytest.mark.skipif(not CORPUS.exists(), reason="DSPACK_CORPUS is not set")
def test_public_corpus(tmp_path):
    for path in sorted(CORPUS.iterdir()):
        data = path.read_bytes()
        if soundfile.info(path).subtype == "GSM610":
            with pytest.raises(
                dspack.Error, match=r"GSM 6\.10 in a WAV cannot be decoded; convert"
            ):
                decode_audio(data)
        else:
            assert_like_soundfile(data)
            assert_attributes_match(data, tmp_path)


PLAIN = ["PCM_16", "PCM_24", "PCM_32", "ULAW", "ALAW"]
ENCODINGS = [
    *(("WAV", subtype, {}) for subtype in [*PLAIN, "PCM_U8", "FLOAT", "DOUBLE"]),
    *(("WAV", subtype, {}) for subtype in ["IMA_ADPCM", "MS_ADPCM"]),
    *(("WAV", subtype, {"endian": "BIG"}) for subtype in ["PCM_24", "FLOAT"]),
    *(("NIST", subtype, {}) for subtype in [*PLAIN, "PCM_S8"]),
    ("NIST", "PCM_16", {"endian": "BIG"}),
    ("RF64", "PCM_16", {}),
    ("WAVEX", "PCM_32", {}),
    *(("FLAC", subtype, {}) for subtype in ["PCM_S8", "PCM_16", "PCM_24"]),
    ("OGG", "VORBIS", {}),
    ("OGG", "OPUS", {}),
    ("MP3", None, {}),
    ("MP3", None, {"bitrate_mode": "CONSTANT", "compression_level": 0.5}),
]


@pytest.mark.parametrize(("format", "subtype", "options"), ENCODINGS)
@pytest.mark.parametrize(("rate", "channels"), [(8000, 2), (16_000, 1), (48_000, 2)])
def test_what_soundfile_writes(format, subtype, options, rate, channels, tmp_path):
    data = encode(sound(12_345, channels), rate, format, subtype, **options)
    assert_like_soundfile(data)
    assert_attributes_match(data, tmp_path)


@pytest.mark.parametrize("channels", [3, 6, 8])
@pytest.mark.parametrize(
    "kind", [("OGG", "VORBIS"), ("OGG", "OPUS"), ("FLAC", None), ("WAV", None)]
)
def test_surround_channels_keep_their_order(kind, channels):
    assert_like_soundfile(encode(sound(5000, channels), 48_000, *kind))


def constant_mp3(frames, rate):
    return encode(sound(frames), rate, "MP3", bitrate_mode="CONSTANT", compression_level=0.1)


def without_tag(mp3):
    return mp3[mp3.index(mp3[:2], 100) :]


def test_mp3_without_a_tag_cut_short_and_in_a_wav(tmp_path):
    whole = constant_mp3(20_000, 44_100)
    for data in without_tag(whole), whole[:7000], without_tag(whole) + b"TAG" + bytes(125):
        assert_like_soundfile(data)
        assert_attributes_match(data, tmp_path)
    fmt = struct.pack("<4sIHHIIHH", b"fmt ", 16, 0x55, 1, 44_100, 0, 1, 0)
    wav = b"RIFF\0\0\0\0WAVE" + fmt + b"data" + struct.pack("<I", len(whole)) + whole
    np.testing.assert_array_equal(decode_audio(wav)[0], decode_audio(whole)[0])


LONG = {
    "wav": lambda: encode(sound(400_000, 2), 16_000, "WAV"),
    "adpcm": lambda: encode(sound(400_000, 2), 16_000, "WAV", "MS_ADPCM"),
    "flac": lambda: encode(sound(800_000), 16_000, "FLAC"),
    "vorbis": lambda: encode(sound(1_200_000), 16_000, "OGG"),
    "opus": lambda: encode(sound(400_000), 16_000, "OGG", "OPUS"),
    "variable mp3": lambda: encode(sound(400_000), 16_000, "MP3"),
    "constant mp3": lambda: constant_mp3(900_000, 44_100),
    "untagged mp3": lambda: without_tag(constant_mp3(700_000, 22_050)),
    "chain with one serial number": lambda: encode(sound(500_000), 16_000, "OGG") * 3,
}


@pytest.mark.parametrize("kind", LONG)
def test_segments_are_slices_of_the_whole(kind, tmp_path):
    data = LONG[kind]()
    dspack.write(tmp_path / "long.dspack", [{"audio": data}])
    pack, (whole, rate) = dspack.open(tmp_path / "long.dspack"), decode_audio(data)
    assert pack.attributes(0, "audio")["frames"] == len(whole)
    tolerance, rng = OPUS_SEGMENT_TOLERANCE if kind == "opus" else 0, random.Random(0)
    for start in [0, 1, len(whole) - 1, len(whole), *rng.sample(range(len(whole)), 25)]:
        frames = rng.randint(0, 5000)
        part, _ = decode_audio(pack, row=0, start=start, frames=frames)
        np.testing.assert_allclose(part, whole[start : start + frames], rtol=0, atol=tolerance)
        part, _, done = decode_audio(data, random_crop=0.25, seed=start, details=True)
        expected = whole[done["start"] :][: round(rate / 4 + 0.01)]
        np.testing.assert_allclose(part, expected, rtol=0, atol=tolerance)
    with pytest.raises(ValueError, match=f"but the audio has only {len(whole)}"):
        decode_audio(data, start=len(whole) + 1)


def test_a_row_decodes_to_its_own_segment(tmp_path):
    (tmp_path / "call.flac").write_bytes(encode(sound(40_000, 2), 8000, "FLAC"))
    (folder := tmp_path / "data").mkdir()
    (folder / "wav.scp").write_text(f"call {tmp_path / 'call.flac'}\n")
    (folder / "segments").write_text("a call 0.5 1.5 0\nb call 3 3.25 1\n")
    pack = dspack.convert(folder, tmp_path / "calls.dspack", format="kaldi")
    whole, _ = decode_audio(pack[0]["audio"].recording)
    np.testing.assert_array_equal(decode_audio(pack, row=0)[0], whole[4000:12_000, 0])
    part, _, done = decode_audio(pack[::-1], row=0, start=1500, frames=9999, details=True)
    np.testing.assert_array_equal(part, whole[25_500:26_000, 1])
    assert done == {"start": 25_500, "source_rate": 8000}
    for seed in range(20):
        done = decode_audio(pack, row=1, random_crop=0.2, seed=seed, details=True)[2]
        assert 24_000 <= done["start"] <= 24_400
    with pytest.raises(ValueError, match="the row has only 2000 frames"):
        decode_audio(pack, row=1, start=2001)
    with pytest.raises(ValueError, match="the row is channel 1 of its recording"):
        decode_audio(pack, row=1, channel=0)


def test_mono_and_channel():
    data = encode(sound(1000, 3), 8000, "FLAC")
    whole, _ = decode_audio(data)
    np.testing.assert_allclose(decode_audio(data, mono=True)[0], whole.mean(axis=1), atol=1e-7)
    np.testing.assert_array_equal(decode_audio(data, channel=2, mono=True)[0], whole[:, 2])
    with pytest.raises(ValueError, match="there is no channel 3: the audio has 3"):
        decode_audio(data, channel=3)


@pytest.mark.parametrize(
    ("source", "target"), [(44_100, 16_000), (48_000, 16_000), (8000, 22_050), (11_025, 11_024)]
)
def test_resampling_neither_shifts_nor_aliases(source, target):
    def tones(rate, frames, hertz):
        return np.sin(2 * np.pi * np.arange(frames)[:, None] / rate * np.array(hertz))

    passed, frames = [100, 0.47 * min(source, target)], source + 1
    data = encode(tones(source, frames, passed), source, "WAV", "FLOAT")
    samples, rate = decode_audio(data, sample_rate=target)
    assert (rate, len(samples)) == (target, -(-frames * target // source))
    inner = slice(target // 4, -target // 4)
    np.testing.assert_allclose(
        samples[inner], tones(target, len(samples), passed)[inner], atol=5e-4
    )
    if source > 2 * target:
        data = encode(tones(source, frames, [0.505 * target]), source, "WAV", "FLOAT")
        assert abs(decode_audio(data, sample_rate=target)[0][inner]).max() < 1e-4


def test_crops_are_even_seeded_and_of_one_length():
    data = encode(sound(104), 1000, "WAV")
    starts = [
        decode_audio(data, random_crop=0.1, start=1, seed=seed, details=True)[2]["start"]
        for seed in range(400)
    ]
    assert all(70 < starts.count(start) < 130 for start in (1, 2, 3, 4))
    assert len(decode_audio(data, random_crop=5)[0]) == 104
    for rate in 8000, 11_025, 44_100:
        data = encode(sound(rate), rate, "WAV")
        assert len(decode_audio(data, sample_rate=16_000, random_crop=0.333)[0]) == 5328

    def unseeded():
        return [decode_audio(data, random_crop=0.1, details=True)[2]["start"] for _ in range(3)]

    random.seed(1)
    first = unseeded()
    random.seed(1)
    assert first == unseeded() != unseeded()


def test_any_buffer_from_any_thread():
    path = AUDIO / "16000_mono.ogg"
    data = path.read_bytes()
    expected, _ = decode_audio(data)
    assert expected.flags.writeable
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
        array = np.frombuffer(data, "int8")
        buffers = [bytearray(data), memoryview(data), array, array.repeat(2)[::2], mapped]
        with ThreadPoolExecutor(3) as pool:
            for samples, _ in pool.map(decode_audio, buffers * 5):
                np.testing.assert_array_equal(samples, expected)
    with pytest.raises(TypeError, match="as bytes or a buffer, not str"):
        decode_audio(str(path))


def test_bad_files_say_what_is_wrong(tmp_path):
    flac, ogg = (AUDIO / "44100_mono.flac").read_bytes(), (AUDIO / "48000_stereo.ogg").read_bytes()
    endless = flac[:21] + bytes([flac[21] | 15]) + flac[22:]
    mixed = ogg + (AUDIO / "8000_mono.ogg").read_bytes()
    for data, message in [
        (b"", "the data is empty"),
        (b"<html>Not Found", "not WAV, FLAC, Ogg, MP3 or SPHERE audio: it starts with `<html>"),
        ((FIXTURES / "images" / "grey.jpg").read_bytes(), "an image, not audio"),
        (flac[:-1], "the FLAC is damaged: it is cut short"),
        (flac[:5000] + bytes(9) + flac[5009:], "fails its checksum at byte"),
        (ogg[:9000] + bytes(9) + ogg[9009:], "a page fails its checksum at byte"),
        (ogg[:1000], "it ends within its headers"),
        (mixed, "the Ogg changes its rate or its channels"),
        (endless, "over the limit of 1073741824; if that is right, raise `max_samples`"),
    ]:
        with pytest.raises(dspack.Error, match=message):
            decode_audio(data)
    with pytest.raises(dspack.Error, match="over the limit of 1000"):
        decode_audio(ogg, max_samples=1000)

    dspack.write(tmp_path / "bad.dspack", [{"id": 1, "audio": flac[:-1]}])
    pack = dspack.open(tmp_path / "bad.dspack")
    with pytest.raises(dspack.Error, match="row 0, field `audio`: the FLAC is damaged"):
        decode_audio(pack, row=0)
    with pytest.raises(TypeError, match="row 0, field `id`: it holds an integer"):
        decode_audio(pack, row=0, field="id")
    with pytest.raises(TypeError, match="`row=` says which row"):
        decode_audio(pack)


def test_options_are_checked_and_pickle():
    options = Audio(sample_rate=np.int64(16_000), random_crop=3)
    assert repr(options) == "dspack.Audio(sample_rate=16000, random_crop=3.0)"
    assert pickle.loads(pickle.dumps(options)) == options != Audio()
    for wrong, error, message in [
        ({"sample_rate": 16}, ValueError, "`sample_rate` is from 1000 to 768000 Hz, not 16"),
        ({"sample_rate": 16e3}, TypeError, "`sample_rate` takes an integer"),
        ({"random_crop": float("nan")}, ValueError, "seconds above 0, not NaN"),
        ({"mono": "no"}, TypeError, "`mono` is True or False"),
        ({"rate": 8000}, TypeError, "no option 'rate'; it takes 'sample_rate', 'mono'"),
    ]:
        with pytest.raises(error, match=message):
            Audio(**wrong)
        with pytest.raises(error, match=message):
            decode_audio(b"", options, **wrong)
    with pytest.raises(TypeError, match="positional"):
        Audio(16_000)
