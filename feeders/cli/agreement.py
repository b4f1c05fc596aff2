"""Whether the files of a data directory agree with one another, for `check`."""

import numpy as np

import feeders
from feeders.cli import inputs
from feeders.cli.findings import Fault, Findings
from feeders.cli.inspection import Inspected
from feeders.core.errors import DataError
from feeders.core.keys import Keys, packed
from feeders.readers.kaldi.segments import Segments
from feeders.readers.table import source_of


def same_keys(place: str, tables: dict[str, tuple[Keys, bool]], findings: Findings) -> None:
    """One fault for each key that some tables lack. Each has its keys, and whether those are all of them."""
    every, names = Keys(), np.array(list(tables))
    numbers = [every.add(*keys.spans()) for keys, _ in tables.values()]
    held = np.zeros((len(every), len(tables)), bool)
    for column, rows in enumerate(numbers):
        held[rows, column] = True
    lacking = ~held & np.array([whole for _, whole in tables.values()], bool)
    for row in np.flatnonzero(lacking.any(1)).tolist():
        message = f"missing from {', '.join(names[lacking[row]])}, but in {', '.join(names[held[row]])}"
        findings.add(Fault(place, every[row], message))


def recordings_of(segments: Inspected, recordings: Inspected) -> Keys:
    """The recordings that are cut. A segment whose recording is not listed has been reported already."""
    keys = Keys()
    for part in segments.opened.parts:
        assert isinstance(part, Segments)
        keys.add(*recordings.opened.parts[0].keys.spans(np.unique(part._rows)))
    named = (words[0] for words in segments.opened.lost.values() if words)
    keys.add(*packed(name for name in named if "\0" not in name and recordings.keys.find(name) >= 0))
    return keys


def one_each(table: Inspected, what: str, findings: Findings) -> None:
    """Report, and set aside, the items that are not one word or number."""
    for place, (part, rows) in enumerate(table.sound):
        counts = part.measure(rows)
        for at in np.flatnonzero(counts != 1).tolist():
            findings.add_item(part, rows[at], f"expected one {what}, not {counts[at]}")
        table.sound[place] = part, rows[counts == 1]


def speakers_of(utt2spk: Inspected) -> tuple[Keys, np.ndarray]:
    """The speakers, and the number of each utterance's; -1 where it is not known."""
    speakers, owners = Keys(), np.full(len(utt2spk.keys), -1)
    for part, rows, names in utt2spk.first_words():
        owners[utt2spk.keys.find_all(*part.keys.spans(rows))] = speakers.add(*names)
    return speakers, owners


def inverse(spk2utt: Inspected, utt2spk: Inspected, findings: Findings) -> Keys:
    """Report where `spk2utt` gives an utterance to another speaker, or twice. Gives its utterances."""
    (speakers, owners), listed = speakers_of(utt2spk), Keys()
    for part, rows in spk2utt.blocks():
        words = part.gather(rows)
        spans, known = packed(words.values), len(listed)
        repeated = np.diff(np.maximum.accumulate(listed.add(*spans)).clip(known - 1), prepend=known - 1) == 0
        theirs = np.append(owners, -1)[utt2spk.keys.find_all(*spans)]
        ours = np.repeat(rows, words.lengths)
        other = (theirs >= 0) & (theirs != speakers.find_all(*part.keys.spans(ours)))
        for at in np.flatnonzero(other | repeated).tolist():
            why = f", whose speaker in utt2spk is {speakers[theirs[at]]!r}" if other[at] else " again"
            findings.add_item(part, ours[at], f"it lists {words.values[at]!r}{why}")
    return listed


def same_lengths(listed: Inspected, feats: Inspected, findings: Findings) -> None:
    for part, rows in listed.blocks():
        said, found = part.gather(rows).values, feats.lengths_of(part, rows)
        for at in np.flatnonzero((found >= 0) & (found != said)).tolist():
            findings.add_item(part, rows[at], f"it says {said[at]} frames, but feats.scp has {found[at]}")


def usable_statistics(stats: Inspected, feats: Inspected, findings: Findings) -> None:
    """Apply each set of statistics to one frame. Those that were reported already are passed over."""
    reported = {fault.key for fault in findings.faults if fault.file == stats.name}
    frame = np.zeros((1, *feats.layout.step), np.float32) if feats.layout else None
    for part, rows in stats.blocks() if frame is not None else ():
        for row in rows.tolist():
            if (key := part.keys[row]) in reported:
                continue
            frames = source_of({key: frame}, part.name)
            try:
                feeders.cmvn(feeders.Table(frames), feeders.Table(inputs.picked(part, np.array([row]))))[key]
            except DataError as error:
                findings.add_item(part, row, Fault.of(part.name, error).message)
