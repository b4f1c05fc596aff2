"""What `check` does with a table, a list and a data directory."""

import os
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import click

from feeders.cli import agreement, inputs
from feeders.cli.alignment import Alignment
from feeders.cli.findings import Fault, Findings
from feeders.cli.inspection import Inspected, inspect
from feeders.cli.options import Reading
from feeders.cli.salvage import Opened, Salvage
from feeders.core.errors import DataError, MissingFile
from feeders.core.keys import Keys
from feeders.readers.kaldi.directory import root_for
from feeders.readers.kaldi.segments import Segments
from feeders.readers.lists import _declared
from feeders.readers.located import Located
from feeders.readers.records import RecordSource
from feeders.readers.sources import Request
from feeders.readers.streams import open_input


def examine(spec: str, reading: Reading, alignment: Alignment) -> Findings:
    inputs.refuse_idle(reading, [form := inputs.form_of(spec, reading)])
    with tempfile.TemporaryDirectory(prefix="feeders-") as folder:
        audit = _Audit(spec, reading, alignment, folder)
        check = {
            "table": audit.table,
            "keyless": audit.keyless,
            "list": audit.file_list,
            "directory": audit.directory,
        }
        audit.align(*check[form]())
    return audit.findings


def _keys(tables: dict[str, Inspected]) -> dict[str, tuple[Keys, bool]]:
    return {name: (table.keys, table.opened.whole) for name, table in tables.items()}


class _Audit:
    """Each kind of SPEC gives the table of inputs, and that of labels if it has one."""

    def __init__(self, spec: str, reading: Reading, alignment: Alignment, folder: str) -> None:
        self._spec, self._reading, self._alignment, self.findings = spec, reading, alignment, Findings()
        self._salvage = Salvage(self.findings, folder)

    def _unopened(self, name: str, error: DataError) -> Opened:
        self.findings.add(Fault.of(name, error))
        return Opened(name, whole=False)

    def _open(self, asked: Request, named: bool = True) -> Opened:
        """It is misuse to name a file that is not there, but a dead link in a directory is a fault."""
        try:
            return self._salvage.table(asked)
        except DataError as error:
            if named and isinstance(error, MissingFile):
                raise
            return self._unopened(asked.spec.name, error)

    def _segments(self, name: str, recordings: Inspected, named: bool) -> Inspected:
        """The recordings were read whole, so it is enough to see where the segments lie."""
        parts = recordings.opened.parts
        if len(parts) != 1 or not isinstance(whole := parts[0], RecordSource):
            self.findings.notes.append(f"{name} could not be held against {recordings.name}")
            listed = self._open(inputs.asked_for(f"ark:{name}", Reading("token")), named)
            return replace(table := inspect(listed, self.findings), lengths=table.lengths * 0 - 1, sound=[])
        if (recordings.lengths < 0).any() and isinstance(whole, Located):
            whole.index = None  # Only as it describes them anew does it say why a recording can't be read.

        def cut(path: str) -> Segments:
            with open_input(path, literal=True) as source:
                return Segments(source, whole, permissive=False)

        try:
            opened, path = self._salvage.local(name, literal=False)
        except DataError as error:
            if named and isinstance(error, MissingFile):
                raise
            return inspect(self._unopened(name, error), self.findings)
        opened.parts += filter(None, [self._salvage.lines(opened, path, cut)])
        return inspect(opened, self.findings, decode=False)

    def table(self) -> tuple[Inspected, None]:
        segments = self._reading.segments
        opened = self._open(inputs.asked_for(self._spec, self._reading))
        table = inspect(opened, self.findings, alike=not segments)
        return self._segments(segments, table, True) if segments else table, None

    def keyless(self) -> tuple[Inspected, None]:
        try:
            opened = Opened(self._spec, list(inputs.fields(self._spec, self._reading).values()))
        except MissingFile:
            raise
        except DataError as error:
            opened = self._unopened(self._spec, error)
        return inspect(opened, self.findings), None

    def _list_key(self, line: str) -> str | None:
        """The cell that would have been the key of a line that the library refused."""
        reading = self._reading
        if reading.columns is None:
            return next(iter(line.split()[2:]), None)
        kinds, cells = (
            [kind for _, kind in _declared(reading.columns, reading.separator)],
            line.split(reading.separator),
        )
        at = next((kinds.index(kind) for kind in ("key", "path") if kind in kinds), len(cells))
        return cells[at].strip() if at < len(cells) else None

    def file_list(self) -> tuple[Inspected, Inspected | None]:
        opened, path = self._salvage.local(self._spec, literal=False)
        if self._reading.header:
            path = self._salvage.without_first_line(opened, path)
        opener = inputs.list_opener(replace(self._reading, header=False))
        fields = inputs.chosen(
            self._salvage.lines(opened, path, opener, self._list_key) or {}, self._reading.field
        )
        tables = {
            name: inspect(replace(opened, parts=[part]), self.findings) for name, part in fields.items()
        }
        if not tables:
            return (nothing := Inspected(opened)), nothing
        labels = tables.get("text" if self._alignment.symbols else "label")
        wanted = ("text",) if self._alignment.symbols else ("int-vector",)
        usable = labels and inputs.kind_of(labels.opened.parts[0]) in wanted and len(tables) > 1
        return next(iter(tables.values())), labels if usable else None

    def _member(self, name: str, kind: str) -> Opened:
        path, listed = Path(self._spec, name), name.endswith(".scp")
        reading = replace(self._reading, kind=kind, dtype=self._reading.dtype if listed else None)
        if listed and reading.root is None:
            with suppress(DataError):
                reading = replace(reading, root=self._spec if root_for(path) else None)
        return self._open(inputs.asked_for(f"{'scp' if listed else 'ark'}:{path}", reading), named=False)

    def directory(self) -> tuple[Inspected, Inspected | None]:
        folder, findings = Path(self._spec), self.findings
        findings.advice = ""
        if self._reading.field:
            raise click.UsageError("check reads all of a data directory, so --field does not apply")

        def present(name: str) -> bool:
            return os.path.lexists(folder / name)

        def members(kinds: dict[str, str]) -> dict[str, Inspected]:
            return {
                name: inspect(self._member(name, kinds[name]), findings) for name in kinds if present(name)
            }

        if not (present("feats.scp") or present("wav.scp")):
            raise MissingFile(f"{folder} is not a Kaldi data directory: it has neither feats.scp nor wav.scp")
        utterances, speakers, recordings = map(
            members, (inputs.BY_UTTERANCE, inputs.BY_SPEAKER, inputs.BY_RECORDING)
        )
        by_recording = _keys(recordings)
        if present("wav.scp"):
            waves = inspect(self._member("wav.scp", "audio"), findings, alike=not present("segments"))
            by_recording |= _keys({"wav.scp": waves})
            if not present("segments"):
                utterances |= {"wav.scp": waves, **recordings}
                by_recording = {}
            else:
                utterances["segments"] = cut = self._segments(str(folder / "segments"), waves, False)
                if cut.sound:
                    by_recording["segments"] = agreement.recordings_of(cut, waves), cut.opened.whole
        elif present("segments"):
            utterances |= members({"segments": "token"})
        by_utterance, by_speaker = _keys(utterances), _keys(speakers)
        if utt2spk := utterances.get("utt2spk"):
            agreement.one_each(utt2spk, "speaker", findings)
            names, owners = agreement.speakers_of(utt2spk)
            by_speaker["utt2spk"] = names, utt2spk.opened.whole and bool((owners >= 0).all())
            if spk2utt := speakers.get("spk2utt"):
                whole = spk2utt.opened.whole and sum(len(rows) for _, rows in spk2utt.sound) == len(
                    spk2utt.keys
                )
                by_utterance["spk2utt"] = agreement.inverse(spk2utt, utt2spk, findings), whole
        elif "cmvn.scp" in speakers and "spk2utt" not in speakers:  # as `open_dir` takes it
            by_utterance["cmvn.scp"] = by_speaker.pop("cmvn.scp")
        for tables in (by_utterance, by_speaker, by_recording):
            agreement.same_keys(str(folder), tables, findings)
        if (feats := utterances.get("feats.scp")) and (counts := utterances.get("utt2num_frames")):
            agreement.one_each(counts, "length", findings)
            agreement.same_lengths(counts, feats, findings)
        if feats and "cmvn.scp" in speakers:
            agreement.usable_statistics(speakers["cmvn.scp"], feats, findings)
        lead = feats or utterances.get("segments") or utterances["wav.scp"]
        return lead, utterances.get("text" if self._alignment.symbols else "text.int")

    def align(self, frames: Inspected, labels: Inspected | None) -> None:
        alignment = self._alignment
        if alignment.labels is not None:
            self.findings.advice = ". If these are words, pass --symbols"
            reading = Reading("token" if alignment.symbols else "int-vector", root=self._reading.root)
            labels = inspect(self._open(inputs.asked_for(alignment.labels, reading)), self.findings)
            agreement.same_keys(frames.name, _keys({frames.name: frames, labels.name: labels}), self.findings)
        if labels:
            alignment.check(frames, labels, self.findings)
        elif alignment.asked:
            raise click.UsageError(
                "there are no labels to check for CTC. Give --labels, or --symbols for text"
            )
