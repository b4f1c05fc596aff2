from functools import partial

import numpy as np
import pytest
from corpus import speech

import feeders
from feeders import Loader, parity


@pytest.fixture
def fields(tmp_path):
    made = speech(30)
    with feeders.write(f"ark:{tmp_path}/a", compress=True) as writer:
        writer.update(made["feats"])
    return made | {"feats": feeders.open(f"ark:{tmp_path}/a"), "text": dict.fromkeys(made["feats"], "a b")}


def noisy(item, rng):
    item["feats"] += rng.random()


def assert_same_epochs(wrap, fields, feed):
    loader, direct = (
        Loader(fields, max_frames=200, shuffle=True, feed=feed, transform=noisy) for _ in range(2)
    )
    wrapped = wrap(loader)
    assert len(wrapped) == len(direct)
    for _ in range(2):
        for ours, theirs in zip(direct, wrapped, strict=True):
            assert (theirs.ids, theirs.meta) == (ours.ids, ours.meta)
            assert list(map(type, theirs.values())) == list(map(type, ours.values()))
            parity.assert_close(ours, theirs, rtol=0, atol=0)
    assert next(iter(wrapped)).ids == next(iter(direct)).ids
    assert (wrapped.state_dict(), loader.stats.items) == (direct.state_dict(), direct.stats.items)
    return theirs


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("start", [None, "fork", "spawn"])
def test_pytorchs_dataloader(fields, start):
    verbs = pytest.importorskip("feeders.torch")
    options = (
        {"num_workers": 1, "multiprocessing_context": start, "persistent_workers": True} if start else {}
    )
    assert_same_epochs(partial(verbs.dataloader, **options), fields, verbs.feed)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("layout", ["lod", "padded"])
@pytest.mark.parametrize("workers", [0, 2])
def test_paddles_dataloader_keeps_the_lod(fields, workers, layout):
    verbs = pytest.importorskip("feeders.paddle")
    feed = partial(verbs.ctc, blank=9, layout=layout)
    last = assert_same_epochs(partial(verbs.dataloader, num_workers=workers), fields, feed)
    if layout == "lod":
        assert np.diff(last["label"].lod()[0]).tolist() == [len(fields["label"][key]) for key in last.ids]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("when", [{"every_n_train_steps": 1}, {"every_n_epochs": 1}])
@pytest.mark.parametrize("wrapped", [False, True])
def test_lightning_resumes_from_its_checkpoints(tmp_path, when, wrapped):
    lightning, torch = pytest.importorskip("lightning"), pytest.importorskip("torch")
    verbs = pytest.importorskip("feeders.torch")

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.weight, self.seen = torch.nn.Parameter(torch.ones(1)), []

        def training_step(self, feed):
            self.seen.append(feed.ids)
            return (self.weight * feed["feats"]).mean()

        def validation_step(self, feed):
            self.log("size", float(len(feed.ids)), batch_size=1)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    def fit(folder, start=None):
        saver = lightning.pytorch.callbacks.ModelCheckpoint(folder, "{step}", save_top_k=-1, **when)
        quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
        trainer, model = (
            lightning.Trainer(max_epochs=3, accelerator="cpu", callbacks=[saver], **quiet),
            Model(),
        )
        training, held_out = (
            Loader(speech(n), max_frames=160, shuffle=True, feed=verbs.feed) for n in (14, 3)
        )
        trainer.fit(model, verbs.dataloader(training) if wrapped else training, held_out, ckpt_path=start)
        return model.seen

    whole = fit(tmp_path / "whole")
    assert sum(map(len, whole)) == 3 * 14
    saved = list((tmp_path / "whole").iterdir())
    assert len(saved) >= 3
    for path in saved:
        assert fit(tmp_path / path.stem, path) == whole[int(path.stem.removeprefix("step=")) :], path.stem


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("workers", [0, 1])
def test_paddles_dataloader_in_static_mode_and_on_an_error(workers):
    paddle, verbs = pytest.importorskip("paddle"), pytest.importorskip("feeders.paddle")
    fields, seen = speech(8), []
    fields["label"]["u0005"] = np.ones((2, 2))
    paddle.enable_static()
    try:
        loader = Loader(fields, batch_size=4, feed=partial(verbs.feed, layout="padded"))
        with pytest.raises(feeders.DataError, match="u0005"):
            seen.extend(verbs.dataloader(loader, num_workers=workers))
    finally:
        paddle.disable_static()
    assert [type(feed["feats"]).__name__ for feed in seen] == ["DenseTensor"]
