import numpy as np
import pytest
from corpus import speech, workers

import feeders


def test_a_pipe_is_bucketed_and_joined_with_tables(tmp_path):
    fields = speech(300)
    with feeders.write(f"ark:{tmp_path}/a") as writer:
        writer.update(fields["feats"])
    del fields["label"]["u0007"]
    piped = fields | {"feats": feeders.read(f"ark:cat {tmp_path}/a |")}
    batches = feeders.stream(piped, max_frames=120, buffer=100, shuffle=True, missing="skip")
    seen = []
    for batch in batches:
        assert batch["feats"].padded().size <= 120 * 3
        for key, *item in zip(batch.ids, *batch.values(), strict=True):
            np.testing.assert_equal(item, [table[key] for table in fields.values()])
            seen.append(key)
    assert sorted(seen) == list(fields["label"])
    assert (batches.stats.items, batches.stats.dropped) == (299, 1)
    assert batches.stats.padding < 0.06
    with pytest.raises(ValueError, match="one pass"):
        list(batches)


def test_an_endless_stream_is_read_a_bounded_way_ahead():
    def endless():
        while True:
            taken.append(None)
            yield str(len(taken)), np.zeros(3)

    taken = []
    for step, batch in enumerate(feeders.stream({"x": endless()}, batch_size=4, buffer=10)):
        assert batch.size == 4
        assert len(taken) <= 4 * step + 3 * 12
        if step == 20:
            break
    assert not workers()


def test_a_failed_pipe_is_an_error():
    with pytest.raises(feeders.DataError, match="status 1"):
        list(feeders.stream({"x": feeders.read("ark:false |")}, batch_size=2))


def test_a_stream_is_not_shared_among_ranks():
    with pytest.raises(ValueError, match="same number of steps"):
        feeders.stream({"x": []}, batch_size=2, rank=0, world_size=2)


def test_each_epoch_has_its_own_order_and_a_reused_array_is_copied():
    def reusing():
        for buffer[0] in range(40):
            yield str(buffer[0]), buffer

    buffer = np.zeros(1, int)
    passes = [
        feeders.stream({"x": reusing()}, batch_size=4, shuffle=True, epoch=epoch) for epoch in (0, 0, 1)
    ]
    orders = [np.concatenate([batch["x"].values for batch in batches]).tolist() for batches in passes]
    assert orders[0] == orders[1] != orders[2]
    assert sorted(orders[2]) == list(range(40))
