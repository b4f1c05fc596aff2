"""What all commands share: starting, ending, pipes and terminals."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import feeders
from feeders.cli import options
from feeders.kernels.record import KINDS


def test_help_loads_nothing_heavy():
    code = """import sys
from feeders.cli.program import program, run
assert all(run([*command, "--help"]) == 0 for command in [[], *zip(program.commands)])
assert not {"numpy", "numba", "rich", "PIL"} & set(sys.modules)"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Usage: feeders") == 6


def test_the_kinds_are_the_librarys():
    assert KINDS[1:] == options.KINDS


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("list a.ark", "No such command"),
        ("info", "Missing argument"),
        ("info a.ark --kind cube", "cube"),
        ("info a.ark --max-frames 0", "--max-frames"),
        ("info ark,zz:a.ark", "'zz' is not one of the options"),
        ("info lost.ark", "lost.ark can't be opened"),
        ("check lost.ark", "lost.ark can't be opened"),
        ("check .", "not a Kaldi data directory"),
        ("check a.ark --blank 0", "no labels"),
        ("check a.ark --by char", "need --symbols"),
        ("info a.ark --root lost", "--root"),
        ("info a.ark --field x", "--field does not apply to a table"),
        ("info a.ark --header", "need --columns"),
        ("info a.ark --images --keyless", "only one of"),
        ("copy a.ark b.scp", "ark,scp:ARCHIVE,LIST"),
        ("copy a.ark scp:b.scp", "ark,scp:"),
        ("copy a.ark b.ark --format zip", "--format zip"),
        ("copy a.ark ark:- --json", "stdout"),
        ("copy ark:- b.ark --keys -", "stdin"),
        ("diff - ark:-", "stdin"),
        ("diff a.ark a.ark --atol nan", "tolerance"),
        ("show scp:a.scp", "KEY"),
    ],
)
def test_misuse(cli, table, arguments, words):
    table()
    status, out, err = cli(*arguments.split())
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert words in err


def test_no_arguments_and_version(cli):
    assert cli().status == 2
    assert "Commands:" in cli().out
    assert cli("--version").out.startswith("feeders, version ")


@pytest.mark.parametrize("command", ["info {}", "copy {} b.ark", "diff {} {}", "show {} u4"])
def test_bad_data_is_a_finding(cli, table, command):
    table()
    Path("a.ark").write_bytes(Path("a.ark").read_bytes()[:-5])
    status, out, err = cli(*command.replace("{}", "a.ark").split())
    assert (status, out) == (1, "")
    assert "key 'u4': the file ends inside this record" in err
    assert sorted(os.listdir()) == ["a.ark", "a.scp"]


def test_commands_need_their_option(cli, table):
    table()
    Path("c.scp").write_text("u0 tail -c +4 a.ark | head -c 135 |\n")
    refused = cli("info", "scp:c.scp")
    assert refused.status == 1
    assert "pass --commands" in refused.err
    assert cli("info", "scp:c.scp", "--commands", "--json").json["frames"] == 10


@pytest.mark.parametrize(
    ("module", "extra", "command"),
    [("h5py", "hdf5", "copy a.ark a.h5"), ("PIL", "images", "show a.ark u0 --png a.png")],
)
def test_a_missing_extra(cli, table, monkeypatch, module, extra, command):
    class Absent:
        def find_spec(self, name, *_):
            if name == module:
                raise ModuleNotFoundError(name=module)

    table()
    for name in [name for name in sys.modules if name.partition(".")[0] == module]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setattr(sys, "meta_path", [Absent(), *sys.meta_path])
    status, _, err = cli(*command.split())
    assert (status, err.count("\n")) == (2, 1)
    assert f"feeders[{extra}]" in err


def test_pipes(shell, table):
    table("a", {f"u{i}": np.full((3000, 20), i, np.float32) for i in range(9)})
    assert shell("feeders copy - ark:- < a.ark | feeders diff ark:- a.ark").status == 0
    assert shell("feeders show a.ark u1 | head -1") == (141, "# u1: matrix, float32, 3000 x 20\n", "")
    assert shell("feeders copy a.ark ark:- | head -c 2") == (141, "u0", "")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no /dev/full")
def test_a_full_disk(shell, table):
    table()
    assert shell("feeders info a.ark > /dev/full") == (1, "", "feeders: No space left on device\n")
    assert shell("feeders copy a.ark /dev/full") == (1, "", "feeders: /dev/full: No space left on device\n")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_copy_leaves_the_old_file(table, number):
    table()
    Path("b.ark").write_text("old")
    with subprocess.Popen(
        [sys.executable, "-m", "feeders", "copy", "ark:-", "b.ark"],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background job ignores it.
    ) as process:
        process.stdin.write(Path("a.ark").read_bytes())
        process.stdin.flush()
        while process.poll() is None and not list(Path().glob(".b.ark*")):
            time.sleep(0.01)
        time.sleep(0.2)
        process.send_signal(number)
        assert (process.wait(), process.stderr.read()) == (-number, b"")
    assert sorted(os.listdir()) == ["a.ark", "a.scp", "b.ark"]
    assert Path("b.ark").read_text() == "old"


def test_text_from_files_is_escaped(cli):
    Path("list").write_text("k\x9b1|[bold]a\x9b2J\u202eb[/]\n")
    shown = cli("show", "list", "k\x9b1", "--columns", "key|text")
    assert shown.out == "# k\\x9b1 text: text, 15\n[bold]a\\x9b2J\\u202eb[/]\n"
    exact = cli("show", "list", "k\x9b1", "--columns", "key|text", "--json")
    assert exact.out.isascii()
    assert exact.json["fields"]["text"]["value"] == "[bold]a\x9b2J\u202eb[/]"
    Path("a.scp").write_bytes(b"k\xe9 lost\xc2\x9b.ark:3\n")
    assert "lost\\x9b.ark" in cli("check", "scp:a.scp").out
    assert "lost\\x9b.ark" in cli("info", "scp:a.scp").err
    assert "\\x1b[2J" in cli("info", "\x1b[2J").err


def test_the_bar_goes_to_a_terminal_and_names_stay_text(on_terminal, table):
    os.mkdir("[")
    table("[/x]")
    status, shown, out = on_terminal("stderr", "copy", "scp:[/x].scp", "b.ark", "--json")
    assert (status, out) == (0, '{"copied": 5, "left_out": 0}\n')
    assert "[/x].scp" in shown
    assert "5/5" in shown
    assert list(feeders.open("b.ark")) == ["u0", "u1", "u2", "u3", "u4"]


def test_a_filtered_copy_with_a_bar_is_the_same(on_terminal):
    items = {f"u{i}": np.full((1 + i % 3, 2), i, "f") for i in range(5000)}
    with feeders.write("a.ark") as writer:
        writer.update(items)
    status, shown, _ = on_terminal("stderr", "copy", "a.ark", "b.ark", "--match", "*[0-8]")
    assert (status, "5000" in shown) == (0, True)
    wanted = [(key, item) for key, item in items.items() if key[-1] != "9"]
    np.testing.assert_equal(list(feeders.read("b.ark")), wanted)


def test_tables_on_a_terminal(on_terminal):
    Path("text").write_text("a b\x9bc\n")
    assert on_terminal("stdout", "copy", "text", "ark,t:-", "--kind", "token") == (0, "a b\\x9bc \r\n", "")
    status, shown, err = on_terminal("stdout", "copy", "text", "ark:-")
    assert (status, shown) == (2, "")
    assert "garble" in err


@pytest.mark.parametrize("command", ["info", "check", "show"])
def test_a_saved_feed_is_named_as_one(cli, command):
    np.savez("feed.npz", x=np.ones(2))
    message = f"feeders: feed.npz is a saved feed, which only diff reads. See 'feeders {command} --help'\n"
    assert cli(command, "feed.npz") == (2, "", message)


def test_errors_name_the_option_that_helps(cli, train):
    np.save("x.npy", np.ones((3, 2)))
    assert cli("info", "x.npy").err == "feeders: x.npy: the file is one item with no key. Pass --keyless\n"
    assert cli("info", "x.npy", "--keyless", "--json").json["frames"] == 3
    assert cli("show", train / "feats.scp").err.startswith("feeders: give the KEY")
    assert "?." not in cli("inf").err
    Path("words.txt").write_text("one 1\n")
    unknown = cli("check", train, "--symbols", "words.txt", "--unknown", "oov")
    assert unknown.err == "feeders: --unknown 'oov' is not a symbol of words.txt\n"
