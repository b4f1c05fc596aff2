import pickle

import numpy as np
import pytest
import support
from hypothesis import given
from hypothesis import strategies as st

import feeders


def table_of(folder, symbols):
    (folder / "words.txt").write_text("".join(f"{symbol} {i}\n" for i, symbol in enumerate(symbols)))
    return feeders.Symbols(folder / "words.txt")


def lists(table):
    return {key: ids.tolist() for key, ids in table.items()}


def test_the_digits_text_gives_its_ids(tmp_path):
    folder = support.outside("digits") / "train"
    wanted = lists(feeders.open(folder / "text.int", kind="int-vector"))
    text = feeders.open(folder / "text", kind="token")
    pairs = {pair for key, words in text.items() for pair in zip(words, wanted[key], strict=True)}
    (tmp_path / "words.txt").write_text("".join(f"{word} {i}\n" for word, i in pairs))
    symbols = feeders.Symbols(tmp_path / "words.txt")
    for given_text in text, f"ark:{folder}/text", folder / "text":
        labels = symbols.encode(given_text)
        assert (labels.kind, lists(labels)) == ("int-vector", wanted)
    assert {key: symbols.decode(ids) for key, ids in labels.items()} == dict(text)


@given(st.lists(st.text("ab字é😀\u3000 \t", max_size=8), max_size=5), st.booleans())
def test_encoding_equals_a_plain_loop(tmp_path_factory, lines, spaced):
    known = ["<unk>", "a", "字", "😀", "ab", "\u3000", *["<space>"] * spaced]
    symbols, text = table_of(tmp_path_factory.getbasetemp(), known), {f"k{i}": s for i, s in enumerate(lines)}
    words = {key: [word.decode() for word in line.encode().split()] for key, line in text.items()}
    letters = {key: [c.replace(" ", "<space>") for c in (" " * spaced).join(w)] for key, w in words.items()}
    for by, tokens in ("word", words), ("char", letters):
        wanted = {key: [known.index(t) if t in known else 0 for t in line] for key, line in tokens.items()}
        assert lists(symbols.encode(text, by, "<unk>")) == wanted


def test_the_space_can_be_named_or_dropped(tmp_path):
    symbols = table_of(tmp_path, ["<space>", "▁", "a"])
    got = [symbols.encode({"k": ("a", "aa")}, "char", space=space)["k"].tolist() for space in (None, "▁", "")]
    assert got == [[2, 0, 2, 2], [2, 1, 2, 2], [2, 2, 2]]
    with pytest.raises(feeders.DataError, match="space='_' is not a symbol"):
        symbols.encode({}, "char", space="_")


def test_unknown_symbols_are_counted_and_named(tmp_path):
    symbols = table_of(tmp_path, ["a", "b"])
    text = {f"k{i}": "a b" for i in range(9000)} | {"k3": "a x字 y", "k8999": "x字"}
    with pytest.raises(
        feeders.DataError, match="3 of the tokens, such as 'x字', 'y', under the keys 'k3', 'k8999'"
    ):
        symbols.encode(text)
    with pytest.raises(feeders.DataError, match="5 of the tokens, such as 'x', '字', 'y',"):
        symbols.encode(text, "char")
    with pytest.raises(feeders.DataError, match="unknown='<unk>' is not a symbol"):
        symbols.encode(text, unknown="<unk>")
    assert symbols.encode(text, unknown="b").take(["k8999", "k3"]) == feeders.Ragged([1, 0, 1, 1], [0, 1, 4])


def test_text_of_digits_brackets_and_columns(tmp_path):
    symbols = table_of(tmp_path, ["7", "[", "]", "a.wav"])
    (tmp_path / "text").write_text("u a.wav\nv [ 7 ]\nw\n")
    assert lists(symbols.encode(tmp_path / "text")) == {"u": [3], "v": [1, 0, 2], "w": []}
    (tmp_path / "list").write_text("u|7 7\nv|\nw|]\n")
    column = feeders.open_list(tmp_path / "list", "key|text")["text"]
    assert lists(symbols.encode(column)) == {"u": [0, 0], "v": [], "w": [2]}


def test_text_must_be_utf8_even_with_a_stand_in(tmp_path):
    (tmp_path / "text").write_bytes(b"u a\nv \xe9\n")
    with pytest.raises(feeders.DataError, match="key 'v': the text is not UTF-8"):
        table_of(tmp_path, ["a"]).encode(tmp_path / "text", unknown="a")


def test_a_table_as_people_save_it(tmp_path):
    (tmp_path / "units.txt").write_bytes("\ufeff<eps>\t0\r\n\r\n#  700 \r\n<blank> 0".encode())
    symbols = pickle.loads(pickle.dumps(feeders.Symbols(tmp_path / "units.txt")))
    assert symbols == {"<eps>": 0, "#": 700, "<blank>": 0}
    assert symbols.decode(np.array([700, 0])) == ("#", "<eps>")
    assert symbols.decode([]) == ()
    with pytest.raises(feeders.DataError, match="no symbol with the id -1"):
        symbols.decode([0, -1])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b"b", "SYMBOL ID"),
        (b"  3", "SYMBOL ID"),
        (b"1 b", "a whole number"),
        (b"b 1 2", "a whole number"),
        (b"b -1", "from 0"),
        (b"b 2147483648", "from 0"),
        (b"a 1", "duplicate 'a', first seen on line 1"),
        (b"\xe9 1", "not UTF-8"),
    ],
)
def test_bad_lines_are_named(tmp_path, line, message):
    (tmp_path / "words.txt").write_bytes(b"a 0\n" + line)
    with pytest.raises(feeders.DataError, match=f"words.txt, line 2: .*{message}"):
        feeders.Symbols(tmp_path / "words.txt")
