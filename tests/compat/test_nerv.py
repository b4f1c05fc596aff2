from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import outside

import feeders
from feeders.compat.nerv import KaldiFeatureRepo, KaldiLabelRepo, KaldiLookupFeatureRepo


@pytest.fixture(autouse=True)
def tables(open_files):
    Path("feats").write_text("a [\n 1 2\n 3 4 ]\nb [\n 5 6 ]\nc [\n 7 8 ]\nd [\n 9 9 ]\n")
    Path("speakers").write_text("s [\n 1\n 2\n 3 ]\n")
    Path("map").write_text("a s other words\nb s\nc nobody\ne\n")
    Path("post").write_text("a [ 1 0.5 2 0.5 ] [ 3 1 ] [ ] [ 4 .3 5 .3 6 .4 ]\nb \nd [ 7 1 ] [ 8 1 ]\n")


def at(key):
    cursor = KaldiFeatureRepo("ark:feats")
    while cursor.read_utterance() is not None and cursor.key() != key:
        cursor.next()
    return cursor


def assert_matrix(found, wanted):
    assert_array_equal(found, np.float32(wanted), strict=True)


@pytest.mark.parametrize("spec", ["ark:feats", "ark:cat feats |"])
def test_the_cursor(spec):
    with KaldiFeatureRepo(spec) as cursor:
        assert cursor.key() == "" and not cursor.is_end()
        for _ in range(2):
            assert_matrix(cursor.read_utterance(), [[1, 2], [3, 4]])
        cursor.next()
        assert cursor.key() == "a"
        cursor.next()
        assert_matrix(cursor.read_utterance(), [[7, 8]])
        cursor.next()
        assert cursor.key() == "c" and not cursor.is_end()
        cursor.next()
        assert cursor.is_end()
        with pytest.raises(ValueError, match="at its end"):
            cursor.read_utterance()


def test_doubles_become_float32():
    with feeders.write("ark:doubles") as writer:
        writer["a"] = np.eye(2) / 3
    assert_matrix(KaldiFeatureRepo("ark:doubles").read_utterance(), np.eye(2) / 3)


def test_lookups():
    with KaldiLookupFeatureRepo("ark:speakers", "ark:map") as lookup:
        assert_matrix(first := lookup.read_utterance(at("a"), 2), [[1], [2]])
        first[:] = 0
        assert_matrix(lookup.read_utterance(at("b"), 9), [[1], [2], [3]])
        with pytest.raises(feeders.DataError, match="ark:speakers has no key 'nobody', which 'c' maps to"):
            lookup.read_utterance(at("c"), 1)
        with pytest.raises(feeders.DataError, match="ark:map has no entry for key 'd'"):
            lookup.read_utterance(at("d"), 1)


def test_labels():
    with KaldiLabelRepo("ark:post") as labels:
        assert_matrix(labels.read_utterance(at("a"), 9), [[1, 2, -1], [3, -1, -1], [-1, -1, -1], [4, 5, 6]])
        assert_matrix(labels.read_utterance(at("a"), 1), [[1, 2, -1]])
        assert_matrix(labels.read_utterance(at("b"), 9), np.empty((0, 0)))
        assert labels.read_utterance(at("c"), 9) is None
        assert_matrix(labels.read_utterance(at("d"), 2), [[7], [8]])


def test_labels_of_real_speech_are_its_alignments(monkeypatch):
    monkeypatch.chdir(outside("digits/test"))
    with KaldiFeatureRepo("scp:feats.scp") as cursor, KaldiLabelRepo("ark:post.ark") as labels:
        for _, alignment in feeders.read("ark:ali.1.gz"):
            frames = len(cursor.read_utterance())
            assert_matrix(labels.read_utterance(cursor, frames), alignment[:, None])
            cursor.next()
        assert cursor.is_end()


def test_files_close(open_files):
    with (
        KaldiFeatureRepo("ark:feats") as cursor,
        KaldiLookupFeatureRepo("ark:speakers", "ark:map") as lookup,
        KaldiLabelRepo("ark:post") as labels,
    ):
        cursor.read_utterance()
        lookup.read_utterance(cursor, 1)
        labels.read_utterance(cursor, 1)
        assert open_files()
    assert not open_files() and cursor.is_end()
