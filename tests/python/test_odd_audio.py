"""Audio whose headers or positions mislead gives the right samples, and the right `frames`."""

import io
import json
import struct
import tarfile
from pathlib import Path

import numpy as np
import pytest
import soundfile

import dspack
from dspack import Audio, Loader, decode_audio
from test_decode_audio import (
    assert_attributes_match,
    assert_like_soundfile,
    attributes_of,
    constant_mp3,
    encode,
    sound,
    without_tag,
)

ODD = Path(__file__).parents[2] / "fixtures" / "odd-media"


def assert_segments_are_slices(data, tmp_path, tolerance=0):
    """From the bytes, and through ranged reads of a pack."""
    pack = dspack.write(tmp_path / "whole.dspack", [{"audio": data}], overwrite=True)
    whole, rate = decode_audio(data)
    assert pack.attributes(0, "audio")["frames"] == len(whole)
    for source, row in (data, None), (pack, 0):
        np.testing.assert_array_equal(decode_audio(source, row=row)[0], whole)
        for start in range(len(whole) - 100, 0, -len(whole) // 9):
            part, _ = decode_audio(source, row=row, start=start, frames=4000)
            np.testing.assert_allclose(part, whole[start : start + 4000], rtol=0, atol=tolerance)
            part, _, done = decode_audio(source, row=row, random_crop=0.1, seed=start, details=True)
            expected = whole[done["start"] :][: round(rate / 10)]
            np.testing.assert_allclose(part, expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("lead", [bytes(417), bytes(20_000), b"HTTP/1.1 200 OK\r\n\r\n"], ids=len)
def test_an_mp3_after_other_bytes(lead, tmp_path):
    whole = encode(sound(30_000), 44_100, "MP3")
    np.testing.assert_array_equal(decode_audio(lead + whole)[0], decode_audio(whole)[0])
    assert_segments_are_slices(lead + whole, tmp_path)
    (tmp_path / "a.mp3").write_bytes(lead + whole)
    pack = dspack.convert(tmp_path / "a.mp3", tmp_path / "a.dspack")
    assert pack.attributes(0, "data")["frames"] == 30_000


@pytest.mark.parametrize("cut", [1, 1000, 3333])
@pytest.mark.parametrize("is_constant", [False, True])
def test_an_mp3_cut_from_a_stream(cut, is_constant, tmp_path):
    whole = constant_mp3(60_000, 44_100) if is_constant else encode(sound(60_000), 44_100, "MP3")
    data = without_tag(whole)[cut:]
    samples, expected = decode_audio(data)[0], decode_audio(without_tag(whole))[0]
    # The first frames lack the data that they keep in the frames before them.
    settled = len(samples) - 8 * 1152
    assert settled > 15_000
    np.testing.assert_allclose(samples[-settled:], expected[-settled:], rtol=0, atol=5e-6)
    assert_segments_are_slices(data, tmp_path)


def test_an_archive_of_mp3_is_no_mp3(tmp_path):
    mp3, file = encode(sound(9000), 44_100, "MP3"), io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as tar:
        member = tarfile.TarInfo("a.mp3")
        member.size = len(mp3)
        tar.addfile(member, io.BytesIO(mp3))
    assert attributes_of(file.getvalue(), tmp_path) == {}
    with pytest.raises(dspack.Error, match="the data is not WAV"):
        decode_audio(file.getvalue())


def wav(data, block, bits, size=None):
    body = b"WAVEfmt " + struct.pack("<IHHIIHH", 16, 1, 1, 16_000, 16_000 * block, block, bits)
    body += b"data" + struct.pack("<I", len(data) if size is None else size) + data
    return b"RIFF" + struct.pack("<I", len(body)) + body


@pytest.mark.parametrize("level", [0.5, 0.001])
@pytest.mark.parametrize("silence", [0, 30_000])
def test_24_bits_in_4_bytes(level, silence, tmp_path):
    tone = np.concatenate([np.zeros(silence), np.sin(np.arange(9000) / 20) * level])
    low = (tone * 2**23).astype("<i4")
    for stored in low << 8, low, low & 0xFFFFFF, tone.astype("<f4"):
        data = wav(stored.tobytes(), 4, 24)
        np.testing.assert_allclose(decode_audio(data)[0], tone, rtol=0, atol=2e-7)
    assert_segments_are_slices(wav((low << 8).tobytes(), 4, 24), tmp_path)


@pytest.mark.parametrize("first", [b"\0\0\0\0", b"ABCD"])
def test_a_wav_whose_data_size_is_0(first, tmp_path):
    stored = first + (sound(9000) * 32767).astype("<i2").tobytes()[2000:]
    data = wav(stored, 2, 16, size=0)
    np.testing.assert_array_equal(decode_audio(data)[0], np.frombuffer(stored, "<i2") / 32768)
    assert_attributes_match(data, tmp_path)


@pytest.mark.parametrize("rate", ["10k", "16k", "24k", "64k"])
def test_loud_opus_is_not_clipped(rate):
    data = (ODD / f"loud_{rate}.opus").read_bytes()
    assert_like_soundfile(data)
    assert rate == "10k" or abs(decode_audio(data)[0]).max() > 1


@pytest.mark.parametrize(("name", "tolerance"), [("rounded_positions.ogg", 0), ("gap.opus", 2e-3)])
def test_an_ogg_whose_positions_jump(name, tolerance, tmp_path):
    data = (ODD / name).read_bytes()
    (whole, rate), expected = decode_audio(data), soundfile.read(ODD / name, dtype="float32")[0]
    # Five seconds were encoded. WebM keeps times in milliseconds.
    assert abs(len(whole) - 5 * rate) <= (0 if name == "gap.opus" else rate // 1000)
    # libvorbis takes what a rounded first position trims from the end of that page, not its start.
    np.testing.assert_allclose(whole[6000:], expected[6000:], atol=1e-5)
    assert_segments_are_slices(data, tmp_path, tolerance)

    line = {"audio_filepath": str(ODD / name), "offset": 3.5, "duration": 1}
    (tmp_path / "m.jsonl").write_text(2 * (json.dumps(line) + "\n"))
    pack = dspack.convert(tmp_path / "m.jsonl", tmp_path / "m.dspack", format="nemo")
    [batch] = Loader(pack, 2, fields={"audio": Audio()})
    for part in *batch["audio"], decode_audio(pack[1]["audio"])[0]:
        np.testing.assert_allclose(part, whole[7 * rate // 2 :][:rate], rtol=0, atol=tolerance)


def test_a_crop_of_an_ogg_with_no_readable_packet_is_an_error():
    data = (ODD.parent / "audio/edge_flac_in.ogg").read_bytes()
    page = data.rindex(b"OggS")
    body = page + 27 + data[page + 26]
    with pytest.raises(dspack.Error, match="damaged"):
        decode_audio(data[:body] + b"\xff" + data[body:], random_crop=0.02)


def test_a_position_with_no_packet_behind_it_gives_no_empty_segment(tmp_path):
    data = (ODD.parent / "audio/edge_flac_in.ogg").read_bytes()
    start = data.rindex(b"OggS")
    empty_page = data[start : start + 22] + bytes(5)
    crc = 0
    for byte in empty_page:
        crc ^= byte << 24
        for _ in range(8):
            crc = crc << 1 ^ (0x104C11DB7 if crc >> 31 else 0)
    data = data[: start + 22] + struct.pack("<IB", crc, 0)
    pack = dspack.write(tmp_path / "empty.dspack", [data])
    assert pack.attributes(0)["unseekable"] == 1
    for source, row in (data, None), (pack, 0):
        with pytest.raises(ValueError, match="has only 0"):
            decode_audio(source, row=row, field="", start=1000, frames=300)


@pytest.mark.parametrize("format", ["WAV", "OGG"])
def test_a_crop_of_no_samples_is_empty(format):
    soundfile.write(file := io.BytesIO(), np.zeros(0), 16_000, format=format)
    assert len(decode_audio(file.getvalue(), random_crop=0.02)[0]) == 0


def with_length(flac, frames):
    return flac[:22] + struct.pack(">I", frames) + flac[26:]


def test_a_flac_with_a_stale_length(tmp_path):
    piece = (ODD / "piece.flac").read_bytes()
    assert len(decode_audio(piece)[0]) == 12_288
    assert_segments_are_slices(piece, tmp_path)
    whole = encode(sound(50_000, 2), 16_000, "FLAC")
    tagged = with_length(whole, 90_000) + b"TAG" + bytes(125)
    for data in with_length(whole, 10**7), with_length(whole, 5000), tagged:
        np.testing.assert_array_equal(decode_audio(data)[0], decode_audio(whole)[0])
        assert_segments_are_slices(data, tmp_path)
    for source, row in (piece[:-9], None), (dspack.write(tmp_path / "cut.dspack", [piece[:-9]]), 0):
        with pytest.raises(dspack.Error, match="cut short"):
            decode_audio(source, row=row, field=())


def lhotse_pack(folder, lengths):
    channels, sources = sound(16_000, 2), []
    for channel, frames in enumerate(lengths):
        path = folder / f"{channel}.wav"
        soundfile.write(path, channels[:frames, channel], 16_000, "FLOAT")
        channels[frames:, channel] = 0
        sources.append({"type": "file", "channels": [channel], "source": str(path)})
    recording = {"id": "r", "sources": sources, "sampling_rate": 16_000, "duration": 1.0}
    cut = {"type": "MultiCut", "start": 0, "channel": [0, 1], "recording": recording}
    cuts = [{"id": f"c{it}", "duration": it, **cut} for it in (0.5, 1.0)]
    (folder / "cuts.jsonl").write_text("".join(json.dumps(it) + "\n" for it in cuts))
    return dspack.convert(folder / "cuts.jsonl", folder / "p.dspack", format="lhotse"), channels


@pytest.mark.parametrize("lengths", [(16_000, 15_840), (9000, 16_000)])
def test_channel_files_of_slightly_unequal_length(lengths, tmp_path):
    pack, expected = lhotse_pack(tmp_path, lengths)
    half, whole = (it["audio"][0] for it in Loader(pack.select("audio"), fields={"audio": Audio()}))
    np.testing.assert_array_equal(half, expected[:8000])
    np.testing.assert_array_equal(whole, expected)
    np.testing.assert_array_equal(decode_audio(pack, row=0)[0], half)
    np.testing.assert_array_equal(decode_audio(pack, row=1, start=15_900)[0], whole[15_900:])
    np.testing.assert_array_equal(decode_audio(pack, row=1, channel=1)[0], whole[:, 1])
    assert decode_audio(pack, row=1, sample_rate=8000, mono=True)[0].shape == (8000,)
    for seed in range(10):
        part, _, done = decode_audio(pack, row=1, random_crop=0.3, seed=seed, details=True)
        np.testing.assert_array_equal(part, whole[done["start"] :][:4800])


def test_channel_files_of_very_unequal_length_are_refused(tmp_path):
    with pytest.warns(match="clipped"):
        pack, _ = lhotse_pack(tmp_path, (16_000, 4000))
    with pytest.raises(dspack.Error, match=r"row 1.*by more than 0\.5 s in length"):
        decode_audio(pack, row=1)
