import os

import numpy as np
import pytest
import soundfile

import feeders
from feeders import DataError

RATE = 8000
SAMPLES = (np.sin(np.arange(3 * RATE)[:, None] * [0.05, 0.11]) * [20_000, 9000]).astype(np.int16)
ENCODINGS = [
    *(
        ("WAV", subtype)
        for subtype in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW", "ALAW")
    ),
    *[
        ("WAV", "IMA_ADPCM"),
        ("WAVEX", "PCM_24"),
        ("RF64", "PCM_16"),
        ("W64", "PCM_16"),
        ("AIFF", "PCM_16"),
        ("AU", "ULAW"),
    ],
    *[("FLAC", "PCM_16"), ("FLAC", "PCM_24"), ("NIST", "PCM_16"), ("NIST", "ULAW")],
    *[("OGG", "VORBIS"), ("OGG", "OPUS"), ("MP3", "MPEG_LAYER_III")],
]


@pytest.fixture(autouse=True)
def inside(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def listed(*entries, **options):
    with open("wav.scp", "w") as file:
        file.writelines(f"u{i} {entry}\n" for i, entry in enumerate(entries))
    return feeders.open("scp:wav.scp", **options)


def written(name, container="WAV", subtype="PCM_16", channels=1, rate=RATE):
    soundfile.write(name, SAMPLES[:, :channels] / 32768, rate, subtype, format=container)
    return name


@pytest.mark.parametrize("channels", [1, 2])
@pytest.mark.parametrize(("container", "subtype"), ENCODINGS)
def test_every_encoding_is_on_one_scale_whole_and_in_segments(container, subtype, channels):
    wanted = soundfile.read(written("sound", container, subtype, channels), dtype="float32")[0]
    slack = 2e-3 if container in ("OGG", "MP3") else 0
    samples, rate = listed("sound")["u0"]
    np.testing.assert_allclose(samples, wanted, atol=slack, rtol=0, strict=True)
    assert (rate, listed("sound").lengths[0]) == (RATE, len(wanted))
    np.testing.assert_allclose(listed("sound", dtype="int16")["u0"].samples, samples * 32768, atol=1)
    with open("segments", "w") as file:
        file.write(f"a u0 1.001 1.5 {channels - 1}\nb u0 2.5 -1 0\n")
    cut, columns = listed("sound", segments="segments").take(["a", "b"]), wanted.reshape(-1, channels)
    np.testing.assert_allclose(cut[0], columns[8008:12_000, -1], atol=slack, rtol=0)
    np.testing.assert_allclose(cut[1], columns[20_000:, 0], atol=slack, rtol=0)


@pytest.mark.parametrize(("container", "subtype"), ENCODINGS)
def test_a_cut_file_is_refused(container, subtype):
    os.truncate(written("sound", container, subtype), os.path.getsize("sound") * 2 // 3)
    with pytest.raises(DataError, match="line 1, key 'u0'"):
        listed("sound")["u0"]


def test_mixed_rates_and_channels_name_their_keys():
    table = listed(written("a"), written("b", "FLAC"), written("c", rate=16_000), written("d", channels=2))
    assert table.take(["u0", "u1"]).padded().shape == (2, len(SAMPLES))
    with pytest.raises(DataError, match=r"'u2' has a rate of 16000 Hz.*'u0' has a rate of 8000"):
        table.take(["u0", "u2"])
    with pytest.raises(DataError, match=r"'u3' has .* 2 channels.*'u1' has .* 1 channel"):
        table.take(["u1", "u3"])


def test_plain_commands_need_no_shell(monkeypatch):
    written("a b.wav"), written("b.flac", "FLAC"), written("c.sph", "NIST", channels=2)
    monkeypatch.setenv("PATH", "")
    table = listed(
        "cat 'a b.wav' |",
        "flac -c -d -s b.flac |",
        "/tools/sph2pipe -f wav -p -c 1 c.sph |",
        "sph2pipe -f wav -c 2 c.sph|",
        dtype="int16",
    )
    np.testing.assert_array_equal(table.take(table).padded(), SAMPLES.T[[0, 0, 0, 1]])


@pytest.mark.parametrize(
    "command", ["touch ran; cat a", "cat $(touch ran) a", "cat a >ran", "cat `touch ran`"]
)
def test_other_commands_run_only_if_allowed(command):
    written("a")
    with pytest.raises(DataError, match=r"line 1, key 'u0'.*commands=True"):
        listed(f"{command} |")["u0"]
    assert not os.path.exists("ran")


def test_allowed_commands_run_in_parallel_and_their_failures_are_named():
    """Each waits for the other, so one at a time would fail."""
    meet = "touch {}; for i in $(seq 200); do [ -e {} ] && exec cat a; sleep 0.1; done; false |"
    written("a")
    table = listed(
        meet.format("x", "y"),
        meet.format("y", "x"),
        "echo oh no >&2; cat a; false |",
        commands=True,
        kind="audio",
    )
    np.testing.assert_array_equal(table.take(["u0", "u1"]).padded() * 32768, SAMPLES.T[[0, 0]])
    with pytest.raises(DataError, match=r"key 'u2'.*status 1: oh no"):
        table["u2"]


@pytest.mark.parametrize("container", ["WAV", "AIFF"])
@pytest.mark.parametrize("sample", [300.0, np.nan])
def test_floats_on_another_scale_are_not_clipped_to_16_bits(container, sample):
    soundfile.write("a", [1.01, -1.01], RATE, "FLOAT", format=container)
    soundfile.write("b", [0, sample], RATE, "FLOAT", format=container)
    assert listed("a", dtype="int16")["u0"].samples.tolist() == [32767, -32768]
    with pytest.raises(DataError, match=r"key 'u0'.*far outside"):
        listed("b", dtype="int16")["u0"]


def test_a_streamed_header_does_not_swallow_the_rest_of_an_archive():
    with open(written("a"), "rb") as file:
        wave = file.read()
    with open("waves", "wb") as file:
        file.write(b"a " + wave[:40] + b"\0\xf0\xff\x7f" + wave[44:] + b"b " + wave)
    for spec in ("ark:waves", "ark:cat waves |"):
        with pytest.raises(DataError, match=r"key 'a'.*more waves follow"):
            list(feeders.read(spec))
