"""`audiotag predict`."""

import sys
from collections.abc import Sequence
from pathlib import Path

from audiotag.audio.sound import SUFFIXES, find_audio
from audiotag.console import track
from audiotag.errors import UserError, print_error
from audiotag.inference import outputs
from audiotag.inference.tagger import Tagger
from audiotag.inference.timeline import Timeline
from audiotag.results.tables import write_rows


def predict_files(
    tagger: Tagger,
    paths: Sequence[Path],
    output: Sequence[Path],
    over_time: bool,
    embeddings: Path | None,
) -> None:
    writers = {path: outputs.writer_for(path, tagger.classes, over_time) for path in output}
    if embeddings and embeddings.suffix.lower() != ".npz":
        raise UserError(f"--embeddings {embeddings}: the name must end in .npz.")
    targets = [*writers, *filter(None, [embeddings])]
    for path in targets:  # before hours of scoring
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.is_dir():
            raise UserError(f"{path} is a folder; give the name of a file to write.")
    files = [file for path in paths for file in (find_audio(path) if path.is_dir() else [path])]
    if not (files := list(dict.fromkeys(files))):
        raise UserError(f"No audio file in {', '.join(map(str, paths))}: {' '.join(SUFFIXES)}")

    if over_time and not writers:
        write_rows(sys.stdout, [["file", "start", "end", *tagger.classes]])
    kept: list[Timeline] = []
    failures = 0
    results = tagger.timelines(files, embed=embeddings is not None)
    for result in track(results, "Scoring", len(files)) if writers else results:
        if isinstance(result, UserError):
            print_error(result)
            failures += 1
            continue
        if targets:
            kept.append(result)
        if not writers and over_time:
            write_rows(sys.stdout, outputs.timeline_rows(result))
        elif not writers:
            outputs.print_labels(result)

    if kept:
        for path, write in writers.items():
            write(kept, path)
        if embeddings:
            outputs.write_embeddings(kept, embeddings, over_time)
        print(f"Scored {len(kept)} file(s) into {', '.join(map(str, targets))}", file=sys.stderr)
    if failures and len(files) == 1:
        sys.exit(1)
    if failures:
        raise UserError(f"{failures} of {len(files)} files were skipped, for the reasons above.")
