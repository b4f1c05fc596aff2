"""One rank of a small training job: `train_ranks.py FRAMEWORK FOLDER [die|differ]`."""

import importlib
import json
import os
import pickle
import signal
import sys
from pathlib import Path

import numpy as np

import feeders

name, folder, fault = sys.argv[1], Path(sys.argv[2]), sys.argv[3:]
framework, verbs = importlib.import_module(name), importlib.import_module(f"feeders.{name}")
rng = np.random.default_rng(0)
feats = {f"u{i}": rng.normal(size=(rng.integers(5, 30), 4)).astype("float32") for i in range(47)}


def noisy(item, rng):
    return {"feats": item["feats"] + np.float32(rng.normal())}


def make_loader(feats):
    feed = verbs.feed if name == "torch" else lambda batch: verbs.feed(batch, layout="padded")
    return feeders.Loader({"feats": feats}, max_frames=100, shuffle=True, feed=feed, transform=noisy)


loader = make_loader(feats)  # before the group starts, as under Lightning
layer = framework.nn.Linear(4, 4)
checkpoint = folder / "checkpoint"
saved = pickle.loads(checkpoint.read_bytes()) if checkpoint.exists() else {}
weights = saved.get("weights", {"weight": np.eye(4, dtype="float32"), "bias": np.ones(4, "float32")})
if name == "torch":
    framework.distributed.init_process_group("gloo")
    layer.load_state_dict({key: framework.tensor(value) for key, value in weights.items()})
    model = framework.nn.parallel.DistributedDataParallel(layer)
    optimizer = framework.optim.SGD(model.parameters(), 0.05)
else:
    framework.distributed.init_parallel_env()
    layer.set_state_dict(weights)
    model = framework.DataParallel(layer)
    optimizer = framework.optimizer.SGD(0.05, parameters=model.parameters())
rank = framework.distributed.get_rank()

if fault == ["differ"]:
    mine = {key: item for key, item in feats.items() if key != f"u{rank}"}
    try:
        next(iter(make_loader(mine)))
    except feeders.DataError as error:
        (folder / f"error{rank}").write_text(str(error))
    fault = []
if saved:
    loader.load_state_dict(saved["loader"])
for epoch in range(loader.epoch, 3):
    for step, feed in enumerate(loader):
        if fault and rank and (epoch, step) == (1, 2):
            os.kill(os.getpid(), signal.SIGKILL)
        optimizer.zero_grad() if name == "torch" else optimizer.clear_grad()
        (model(feed["feats"]) ** 2).mean().backward()
        optimizer.step()
        with open(folder / f"seen{rank}", "a") as log:
            print(json.dumps([epoch, feed.ids]), file=log)
        if not rank:
            weights = {key: value.numpy() for key, value in layer.state_dict().items()}
            (folder / "draft").write_bytes(pickle.dumps({"weights": weights, "loader": loader.state_dict()}))
            os.replace(folder / "draft", checkpoint)
        framework.distributed.barrier()
if name == "torch":
    framework.distributed.destroy_process_group()
