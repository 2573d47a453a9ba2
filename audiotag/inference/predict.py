"""`audiotag predict`."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from audiotag.audio.finding import NOT_AUDIO, find_audio
from audiotag.errors import UserError, print_error, print_note, some
from audiotag.inference import outputs
from audiotag.inference.journal import Journal, Result
from audiotag.inference.model import Model
from audiotag.inference.tagger import Tagger
from audiotag.inference.timeline import Timeline
from audiotag.runs import identity
from audiotag.runs.output_guard import OutputGuard
from audiotag.runs.run_folder import is_a_runs_file
from audiotag.utils.console import track
from audiotag.utils.files import file_digest
from audiotag.utils.locks import locked
from audiotag.utils.tables import write_rows


class Prediction:
    """Scores every recording in the given files and folders."""

    def __init__(self, tagger: Model, model: Path, given: Sequence[Path], over_time: bool) -> None:
        self.tagger, self.model, self.given, self.over_time = tagger, model, given, over_time
        self.files: list[Path] = []
        self.not_audio: list[Path] = []
        self.unreachable: list[str] = []
        self.skipped = self.unwritten = 0
        for path in given:
            self._find_files(path)
        self.files = list(dict.fromkeys(self.files))

    def _find_files(self, path: Path) -> None:
        if path.suffix == ".pt" or is_a_runs_file(path / "model.pt"):
            raise UserError(f"{path} is a model too. predict takes one model, then recordings.")
        if not path.is_dir():
            self.files.append(path)
            return
        contents = find_audio(path)
        others = [file for file, reason in contents.other_files.items() if reason == NOT_AUDIO]
        if not contents.audio:
            found = [
                *contents.unreachable.values(),
                *(f"{file.name} is not audio" for file in others),
            ]
            raise UserError(f"No audio file in {path}. {some(found, 3, '; ')}".rstrip())
        self.files += contents.audio
        self.not_audio += others
        self.unreachable += contents.unreachable.values()

    def print(self) -> None:
        if self.over_time:
            write_rows(sys.stdout, [["file", "start", "end", *self.tagger.classes]])
        for timeline in self._timelines(self.tagger.timelines(self.files)):
            self._print(timeline)
        self._finish()

    def write(self, paths: Sequence[Path], embeddings: Path | None, overwrite: bool) -> None:
        """An output that fails stops no other, and the scores are kept for another try."""
        outputs.require_known_suffixes(paths, embeddings)
        targets = [*paths, *filter(None, [embeddings])]
        by_recording = [
            outputs.paths_by_recording(path, self.files, self.given)
            for path in paths
            if path.suffix.lower() in outputs.ONE_FOR_EACH_RECORDING
        ]
        tables = [path for path in paths if path.suffix.lower() == ".csv"]
        written = [
            *tables,
            *targets[len(paths) :],
            *(p for of in by_recording for p in of.values()),
        ]
        guard = OutputGuard("predict", overwrite, [self.model, *self.files])
        guard.claim(written)
        ours = {path.resolve() for path in written} if self.not_audio else set()
        self.not_audio = [
            p for p in self.not_audio if p.resolve() not in ours and p.suffix != ".partial"
        ]

        writers = [
            outputs.write_scores(guard, p, self.tagger.classes, self.over_time) for p in tables
        ]
        if embeddings:
            writers.append(outputs.write_embeddings(guard, embeddings, self.over_time))
        for writer in writers:
            next(writer)
        folder = targets[0].with_name(f".{targets[0].name}.journal")
        journal = Journal(folder, self.tagger, self._model_version(), embeddings is not None)
        if not paths and self.over_time:
            write_rows(sys.stdout, [["file", "start", "end", *self.tagger.classes]])
        with locked(folder):
            results = journal.results(self.files)
            for timeline in self._timelines(
                track(results, "Scoring", len(self.files)) if paths else results
            ):
                if not paths:
                    self._print(timeline)
                for of_file in by_recording:
                    with self._writing():
                        outputs.write_one_recording(guard, of_file[timeline.file], timeline)
                for writer in writers:
                    with self._writing():
                        writer.send(timeline)
            scored = len(self.files) - self.skipped
            for writer in writers if scored else ():
                with self._writing():
                    writer.send(None)
        if not self.unwritten:
            journal.discard()
        if scored and not self.unwritten:
            recalled = f" ({journal.recalled} before an interruption)" if journal.recalled else ""
            into = some(list(map(str, written)))
            print(f"Scored {scored} file(s){recalled} into {into}", file=sys.stderr)
        self._finish()

    def _model_version(self) -> str:
        names = ["audiotag.inference.loading.load_model", f"{__name__}.Prediction"]
        names += identity.targets([m.specs for m in self.tagger.modules() if isinstance(m, Tagger)])
        code = identity.software_digests(names, "av", "soundfile")
        return identity.digest([file_digest(self.model), str(self.tagger.device), code])

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            with suppress(StopIteration):  # a writer has finished, or has failed before
                yield
        except (OSError, UserError) as error:
            print_error(
                f"{error.filename}: {error.strerror}" if isinstance(error, OSError) else error
            )
            self.unwritten += 1

    def _timelines(self, results: Iterable[Result]) -> Iterator[Timeline]:
        for result in results:
            if isinstance(result, UserError):
                print_error(result)
                self.skipped += 1
            else:
                for note in result.notes:
                    print_note(f"{result.file} {note}.")
                yield result

    def _print(self, timeline: Timeline) -> None:
        if self.over_time:
            write_rows(sys.stdout, outputs.timeline_rows(timeline))
        else:
            outputs.print_labels(timeline)

    def _finish(self) -> None:
        if self.not_audio:
            names = some(list(map(str, self.not_audio)))
            print_note(f"{len(self.not_audio)} file(s) are not audio, and were left out: {names}")
        for fault in self.unreachable:
            print_error(fault)
        skipped, total = (n + len(self.unreachable) for n in (self.skipped, len(self.files)))
        if self.unwritten:
            raise UserError(
                f"{self.unwritten} output(s) could not be written. The scores are kept, so the "
                "same command will not score the files again."
            )
        if skipped and total == 1:
            sys.exit(1)
        if skipped:
            raise UserError(f"{skipped} of {total} files were skipped, for the reasons above.")
