"""Every way in which a segment leaves a pack keeps its range, or gives just its audio."""

import copy
import io
import json
import os
import pickle
import subprocess
import sys
import tarfile
import wave
import zipfile

import numpy as np
import pytest

import dspack

soundfile = pytest.importorskip("soundfile")

RATE, SECONDS, FRAMES = 8000, 40, 4000
SAMPLES = np.random.default_rng(0).integers(-9000, 9000, (RATE * SECONDS, 2)).astype("int16")
STARTS = [0, 8000, 24000, 160000, RATE * SECONDS - FRAMES]
EXPECTED = [SAMPLES[start : start + FRAMES] / np.float32(32768) for start in STARTS]


def encoded(samples, format="WAV", **options):
    file = io.BytesIO()
    soundfile.write(file, samples, RATE, format=format, **options)
    return file.getvalue()


RECORDING = encoded(SAMPLES)


def from_nemo(folder, recording, ranges):
    (folder / "r.audio").write_bytes(recording)
    rows = ({"audio_filepath": "r.audio", "text": "t", **it} for it in ranges)
    (folder / "m.json").write_text("\n".join(map(json.dumps, rows)))
    return dspack.convert(folder / "m.json", folder / "a.dspack", format="nemo")


@pytest.fixture
def pack(tmp_path):
    ranges = [{"offset": start / RATE, "duration": FRAMES / RATE} for start in STARTS]
    return from_nemo(tmp_path, RECORDING, ranges)


def assert_is_the_audio(values, expected=EXPECTED):
    """Files are read by soundfile, as another library would."""
    for value, samples in zip(values, expected, strict=True):
        if isinstance(value, dspack.Segment):
            found, rate = dspack.decode_audio(value)
        else:
            found, rate = soundfile.read(io.BytesIO(value), dtype="float32")
        assert rate == RATE
        np.testing.assert_array_equal(found, samples)


def assert_keeps_the_range(segments):
    assert [(it.start, it.frames, it.channel) for it in segments] == [
        (start, FRAMES, None) for start in STARTS
    ]
    assert all(it.recording == RECORDING for it in segments)
    assert_is_the_audio(segments)


def audio(rows):
    return [row["audio"] for row in rows]


def command(*arguments):
    line = [sys.executable, "-m", "dspack", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, check=True).stdout


def test_a_row_gives_a_segment_however_it_is_read(pack):
    assert_keeps_the_range(audio(pack))
    assert_keeps_the_range(audio(pack.__getitems__(range(5))))
    assert_keeps_the_range(audio(pack.select("audio")))
    for data in (pack, pack.subset(range(5))):
        assert_keeps_the_range(audio(data))
        assert_keeps_the_range([data.view(row, "audio") for row in range(5)])
        assert_keeps_the_range(data.column("audio", copy=True))
        assert_is_the_audio(data.read(row, "audio") for row in range(5))
    assert pack.read(1, "audio", 40, 48) == pack[1]["audio"].wav()[40:48]
    assert list(pack.map(lambda row: len(dspack.decode_audio(row["audio"])[0]))) == [FRAMES] * 5


@pytest.mark.parametrize("take", [bytes, memoryview, io.BytesIO, len, dspack.decode_image])
def test_nothing_takes_a_segment_for_a_file(pack, take):
    with pytest.raises(TypeError):
        take(pack[1]["audio"])


@pytest.mark.skipif(not os.path.exists("/proc/self/io"), reason="it counts reads as Linux does")
def test_the_recording_is_read_only_when_it_is_asked_for(pack):
    def bytes_read():
        with open("/proc/self/io") as file:
            return int(file.readline().split()[1])

    for read in (list, lambda pack: list(dspack.Loader(pack, batch_size=5))):
        read(pack)  # It may import modules.
        before = bytes_read()
        read(pack)
        assert bytes_read() - before < len(RECORDING) / 8


@pytest.mark.filterwarnings("ignore:segments that were clipped")
@pytest.mark.parametrize("format", ["WAV", "FLAC", "OGG", "MP3"])
def test_a_whole_file_stays_bytes(tmp_path, format):
    file = encoded(SAMPLES[:16_030], format)
    ranges = [{}, {"duration": 16_030 / RATE}, {"duration": 2.0}, {"offset": 0, "duration": 9}]
    parts = [{"duration": 1.98}, {"duration": 0.01}, {"offset": 0.001}]
    pack = from_nemo(tmp_path, file, ranges + parts)
    (batch,) = dspack.Loader(pack.select("audio"), batch_size=7, shuffle=False)
    for values in (audio(pack), batch["audio"]):
        assert values[:4] == [file] * 4
        assert [(it.start, it.frames) for it in values[4:]] == [(0, 15_840), (0, 80), (8, 16_022)]
    assert pack.read(2, "audio") == pack.view(2, "audio") == file


@pytest.mark.parametrize(
    ("format", "subtype"), [("WAV", "PCM_16"), ("FLAC", "PCM_24"), ("OGG", "VORBIS")]
)
def test_the_wav_has_exactly_the_samples(format, subtype):
    file = encoded(SAMPLES[:RATE] / 40_000, format, subtype=subtype)
    segment = dspack.Segment(file, 100, 500, channel=1)
    expected = dspack.decode_audio(file)[0][100:600, 1]
    assert_is_the_audio([segment, segment.wav()], [expected] * 2)
    assert (segment.channel, segment.sample_rate) == (1, RATE)
    np.testing.assert_array_equal(dspack.decode_audio(segment, start=450)[0], expected[450:])
    if subtype == "PCM_16":
        with wave.open(io.BytesIO(segment.wav())) as wav:
            assert wav.getparams()[:4] == (1, 2, RATE, 500)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((b"text",), "not a WAV"),
        ((RECORDING, -1), "negative"),
        ((RECORDING, 10**9), "has 320000 frames"),
        ((RECORDING, 0, 1, 2), "no channel 2"),
    ],
    ids=["no audio", "negative", "past the end", "channel"],
)
def test_a_segment_that_cannot_be_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        dspack.Segment(*arguments)


def test_a_copy_keeps_the_ranges_and_stores_the_recording_once(pack, tmp_path):
    made = [{"audio": dspack.Segment(RECORDING, start, FRAMES)} for start in STARTS]
    for number, rows in enumerate(
        [pack, pack.map(dict), pickle.loads(pickle.dumps([*pack])), made]
    ):
        written = dspack.write(tmp_path / f"{number}.dspack", rows)
        assert_keeps_the_range(audio(written))
        assert audio(written) == audio(pack)
        assert written.attributes(3, "audio") == pack.attributes(3, "audio")
        assert os.path.getsize(written.path) < 1.1 * len(RECORDING)
    assert_keeps_the_range(audio(dspack.share(iter(pack))))
    assert pack[0]["audio"] != pack[1]["audio"]


def test_recordings_of_one_size_are_kept_apart(tmp_path):
    files = [encoded(SAMPLES[start : start + 999]) for start in (0, 999)] * 2
    first = dspack.write(tmp_path / "a.dspack", [dspack.Segment(it, 9) for it in files])
    assert [it.recording for it in dspack.write(tmp_path / "b.dspack", first)] == files


def test_segments_inside_other_values(pack, tmp_path):
    rows = [
        {"list": [it], "struct": {"a": it}, "mixed": (it,) if it.start else 1, "or": it}
        for it in audio(pack)
    ]
    rows[2]["or"] = b"plain bytes"
    nested = dspack.write(tmp_path / "b.dspack", rows, metadata={"noise": rows[1]["or"]})
    assert list(nested) == rows
    assert nested.metadata["noise"] == nested.subset([0]).metadata["noise"] == rows[1]["or"]
    (batch,) = dspack.Loader(nested, batch_size=5, shuffle=False)
    assert_keeps_the_range(batch["struct"]["a"])
    for name in ("list", "mixed", "or"):
        assert batch[name] == [row[name] for row in rows]
    pyarrow = pytest.importorskip("pyarrow")
    table = pyarrow.table(nested).to_pylist()
    assert_is_the_audio(row["list"][0] for row in table)
    assert_is_the_audio(row["struct"]["a"] for row in table)
    assert table[2]["or"] == b"plain bytes"
    (described,) = json.loads(table[1]["mixed"])
    assert (described["start"], described["frames"]) == (STARTS[1], FRAMES)


def test_a_pickle_has_the_range_and_outlives_the_pack(pack):
    assert copy.deepcopy(pack[1]) == pack[1]
    pickled = pickle.dumps(audio(pack))
    assert len(pickled) < len(RECORDING) / 10
    assert_keeps_the_range(pickle.loads(pickled))
    dspack.write(pack.path, ["another pack"], overwrite=True)
    assert_is_the_audio(pickle.loads(pickled))
    assert_is_the_audio(audio(pickle.loads(pickle.dumps(list(dspack.share(iter(pack)))))))


def test_a_loader_gives_segments_where_it_does_not_decode(pack):
    (batch,) = dspack.Loader(pack, batch_size=5, shuffle=False)
    assert_keeps_the_range(batch["audio"])


def test_torchs_loader_collates_segments_in_workers(pack):
    torch = pytest.importorskip("torch")
    loader = torch.utils.data.DataLoader(pack, batch_size=2, num_workers=1)
    assert_keeps_the_range([segment for batch in loader for segment in batch["audio"]])


def test_arrow_gets_a_file_of_each_segment(pack):
    pyarrow = pytest.importorskip("pyarrow")
    for data in (pack, pack.subset(range(5))):
        assert_is_the_audio(pyarrow.table(data)["audio"].to_pylist())
    assert_is_the_audio(pyarrow.table(pack[::-1])["audio"].to_pylist()[::-1])


@pytest.mark.filterwarnings("ignore:.*(RETURNN needs|JSON file|another extension|lose their)")
def test_exports_get_a_file_of_each_segment(pack, tmp_path):
    pytest.importorskip("pyarrow")
    from pyarrow import feather, parquet

    def export(name, **options):
        with pytest.warns(UserWarning, match="as WAV files of their own audio: 5 in `audio`"):
            dspack.export(pack, tmp_path / name, **options)
        return tmp_path / name

    assert_is_the_audio(parquet.read_table(export("o.parquet"))["audio"].to_pylist())
    assert_is_the_audio(feather.read_table(export("o.arrow"))["audio"].to_pylist())
    with tarfile.open(export("o.tar")) as tar:
        assert_is_the_audio(tar.extractfile(f"{row:06}.audio.wav").read() for row in range(5))
    with zipfile.ZipFile(export("o.ogg.zip", lossy=True)) as archive:
        assert_is_the_audio(archive.read(f"o.ogg/{row:06}.wav") for row in range(5))


def test_the_command(pack):
    assert_is_the_audio([command("get", pack.path, 3, "--field", "audio")], EXPECTED[3:4])
    assert command("get", pack.path, 3, "--field", "audio", "--recording") == RECORDING
    short = json.loads(command("cat", pack.path, "--rows", "3:4"))["audio"]["$payload"]
    full = json.loads(command("cat", pack.path, "--rows", "3:4", "--hex"))["audio"]
    for printed in (short, full):
        assert (printed["start"], printed["frames"]) == (STARTS[3], FRAMES)


def test_returnn_gets_the_audio_of_each_segment(pack, tmp_path):
    pytest.importorskip("returnn")
    from returnn_support import ours

    rows = ({"seq_name": f"s{number}", **row} for number, row in enumerate(pack))
    keyed = dspack.write(tmp_path / "b.dspack", rows, key="seq_name")
    features = {"features": "raw", "peak_normalization": False, "num_channels": 2}
    dataset = ours(keyed.path, audio=features)
    dataset.init_seq_order(epoch=1)
    dataset.load_seqs(0, 5)
    for number, expected in enumerate(EXPECTED):
        np.testing.assert_array_equal(dataset.get_data(number, "data").reshape(-1, 2), expected)
