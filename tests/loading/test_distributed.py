"""Two real processes under each framework's launcher, on loopback."""

import json
import os
import pickle
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from corpus import frames, ids, speech

from feeders import DataError, Loader


def launch(framework, folder, *fault):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    launchers = {
        "torch": f"torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}",
        "paddle": "paddle.distributed.launch --nproc_per_node 2 --host 127.0.0.1",
    }
    folder.mkdir(exist_ok=True)
    script = Path(__file__).with_name("train_ranks.py")
    command = [sys.executable, "-m", *launchers[framework].split(), script, framework, folder, *fault]
    env = os.environ | {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1), "PADDLE_DISTRI_BACKEND": "gloo"}
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=600)


def seen(folder):
    return [list(map(json.loads, (folder / f"seen{rank}").read_text().splitlines())) for rank in range(2)]


@pytest.mark.parametrize("framework", ["torch", "paddle"])
def test_a_killed_job_resumes_to_the_same_weights(tmp_path, framework):
    pytest.importorskip(framework)
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    done = launch(framework, whole, "differ")
    assert done.returncode == 0, done.stdout + done.stderr
    for rank in range(2):
        assert "ranks 0 and 1 differ" in (whole / f"error{rank}").read_text()
    first, second = seen(whole)
    assert [epoch for epoch, _ in first] == [epoch for epoch, _ in second]
    for wanted in range(3):
        keys = [key for epoch, batch in first + second if epoch == wanted for key in batch]
        assert sorted(keys) == sorted(f"u{i}" for i in range(47))

    assert launch(framework, broken, "die").returncode != 0
    stopped = pickle.loads((broken / "checkpoint").read_bytes())
    assert (stopped["loader"]["epoch"], stopped["loader"]["position"]) == (1, 2)
    done = launch(framework, broken)
    assert done.returncode == 0, done.stdout + done.stderr
    assert seen(broken) == seen(whole)
    ends = [pickle.loads((folder / "checkpoint").read_bytes())["weights"] for folder in (whole, broken)]
    np.testing.assert_equal(*ends)
    assert not np.array_equal(ends[0]["weight"], stopped["weights"]["weight"])


def test_an_explicit_rank_needs_no_group():
    passes = [ids(Loader(speech(), batch_size=7, rank=rank, world_size=4)) for rank in range(4)]
    assert list(map(len, passes)) == [3] * 4
    assert sorted(key for batches in passes for batch in batches for key in batch) == list(speech()["feats"])


def test_too_few_items():
    with pytest.raises(DataError, match="3 items are too few for 2 ranks"):
        len(Loader({"feats": frames([1, 1, 1])}, batch_size=1, rank=0, world_size=2))


@pytest.mark.parametrize("names", ["RANK WORLD_SIZE LOCAL_RANK", "PADDLE_TRAINER_ID PADDLE_TRAINERS_NUM"])
def test_a_launchers_process_has_its_share_before_any_group(monkeypatch, names):
    for name, value in zip(names.split(), "131", strict=False):
        monkeypatch.setenv(name, value)
    assert ids(Loader(speech(), batch_size=7)) == ids(Loader(speech(), batch_size=7, rank=1, world_size=3))
    assert len(Loader(speech(), batch_size=6, world_size=1)) == 10
