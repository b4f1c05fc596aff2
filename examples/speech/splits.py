"""Training and test sets from Kaldi data directories."""

from synthetic import cmvn_statistics

import feeders


def open_set(path):
    """The fields `feats`, normalised by cmvn.scp or else by their own first items, and `label`."""
    has_cmvn = (path / "cmvn.scp").exists()
    fields = feeders.open_dir(path, cmvn=has_cmvn, norm_vars=has_cmvn)
    if not (fields.get("feats") and fields.get("label")):
        raise feeders.DataError(f"{path} needs a feats.scp and a text.int, and neither may be empty")
    feats = fields["feats"]
    if not has_cmvn:
        feats = feeders.cmvn(feats, cmvn_statistics(feats.take(list(feats)[:500]).values), norm_vars=True)
    return {"feats": feats, "label": fields["label"]}


def open_sets(path):
    """`train` and `test` inside `path`, or else `path` itself with every tenth utterance held out."""
    if (path / "train").is_dir():
        return open_set(path / "train"), open_set(path / "test")
    fields = open_set(path)
    keys = list(fields["feats"])
    if len(keys) < 2:
        raise feeders.DataError(f"{path} has one utterance, too few to both train and test on")
    held_out = keys[::10]
    del keys[::10]
    # The first field sets a loader's keys, so the labels need no cutting.
    return [fields | {"feats": fields["feats"].via({key: key for key in part})} for part in (keys, held_out)]
