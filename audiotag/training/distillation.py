"""Distillation: a run learns from a teacher's scores, on its own clips and on unlabelled audio."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from audiotag.audio.finding import find_audio
from audiotag.audio.inspection import FileFacts
from audiotag.corpora.fold_audio import FoldAudio, InitModel
from audiotag.corpora.user.names import name_finder
from audiotag.data.account import Account
from audiotag.data.clips import Clip
from audiotag.data.recordings import Recordings, as_reason, decode, describe_faults, lack_of_stereo
from audiotag.data.seen import Excerpt, Seen, find_overlap
from audiotag.data.store import Form, Store
from audiotag.errors import UserError, some
from audiotag.inference.clip_scores import score_clips
from audiotag.inference.loading import Untrusted, load_model, model_path, seen_by
from audiotag.runs.identity import digest
from audiotag.task import Task
from audiotag.training.settings import Settings
from audiotag.utils.files import file_digest


class Taught:
    """Training windows from several stores as one sequence, each with the teacher's targets."""

    def __init__(self, parts: Sequence[Recordings], targets: Tensor) -> None:
        self.places = [(part, row) for part in parts for row in range(len(part))]
        self.targets = targets  # (windows, classes)

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, index: int) -> np.ndarray:
        part, row = self.places[index]
        return part[row]

    def window_starts(self, window_samples: int) -> list[list[int]]:
        return [[0]] * len(self)


class Teacher:
    def __init__(self, settings: Settings, task: Task, has_test: bool) -> None:
        keys = settings.distill
        assert keys.teacher
        self.keys, name = keys, f"distill.teacher={keys.teacher}"
        try:
            path = model_path(keys.teacher)
            self.model = load_model(keys.teacher, keys.trust)
        except Untrusted as error:
            raise UserError(
                f"{name} needs {error.name}. If you trust it, add distill.trust=true."
            ) from None
        except UserError as error:
            raise UserError(f"distill.teacher: {error}") from None
        if self.model.task.one_label != task.one_label:
            raise UserError(
                f"{name} is for {self.model.task.kind}, but this run is for {task.kind}."
            )
        find_class = name_finder(self.model.classes)
        if lacking := [one for one in task.classes if not find_class(one)]:
            raise UserError(
                f"{name} does not know {some(lacking)}. It needs all of this run's classes."
            )
        self.columns = [self.model.classes.index(find_class(one)) for one in task.classes]
        self.init = InitModel(name, seen_by(self.model, path), settings.skip_seen)
        if has_test and not self.init.seen.is_complete:
            raise UserError(
                f"{name} has no list of its training clips, so it may have seen this run's test "
                "clips. If an earlier release saved it, give its run folder."
            )
        weights = file_digest(path)[:16]
        self.identity: dict[str, str | bool] = {
            "system": self.model.system or f"model-{weights[:6]}",
            "weights": weights,
        }
        self.account = Account()
        self.unlabelled: list[Clip] = []
        self._usable: list[Clip] | None = None
        if keys.unlabelled:
            self._find_unlabelled(
                Path(keys.unlabelled).expanduser(), bool(settings.data.get("skip_bad"))
            )

    def _find_unlabelled(self, folder: Path, skip_bad: bool) -> None:
        if not folder.is_dir():
            raise UserError(f"distill.unlabelled={folder} is not a folder.")
        folder = folder.resolve()
        contents = find_audio(folder)

        def name_of(path: Path) -> str:
            return f"unlabelled: {path.relative_to(folder)}"

        clips = [Clip(name_of(path), path, None, "") for path in contents.audio]
        self.store = Store(folder)
        self.facts, faults = decode(clips, self.store, None)
        if (problems := [*contents.unreachable.values(), *faults.values()]) and not skip_bad:
            raise UserError(f"{describe_faults(problems)}\nRemove them, or add data.skip_bad=true.")
        for path, reason in (contents.other_files | contents.unreachable).items():
            self.account.leave_out("file", [name_of(path)], reason)
        for clip, fault in faults.items():
            self.account.leave_out("file", [clip.file], as_reason(fault, clip.path))
        self.unlabelled = [clip for clip in clips if clip not in faults]
        if not self.unlabelled:
            raise UserError(f"distill.unlabelled={folder} holds no audio.")
        digests = [self.facts[clip.path].digest for clip in self.unlabelled]
        self.identity |= {"has_unlabelled": True, "audio": digest(digests)[:16]}

    def usable(self, audio: FoldAudio) -> list[Clip]:
        """The unlabelled files that share no audio with a test or validation clip."""
        if self._usable is None:
            self._usable = self._without_held_out(audio)
        return self._usable

    def _without_held_out(self, audio: FoldAudio) -> list[Clip]:
        facts, split = audio.decoded.facts, audio.split
        held_out = [
            Excerpt(facts[c.path].digest, c.start, c.end) for c in (*split.valid, *split.test)
        ]
        clips = self.unlabelled
        if not clips:
            return []
        near = find_overlap(held_out, clips, self.facts, self.store).clips
        self.account.use("file", (clip.file for clip in clips), "labelled by the teacher")
        self.account.leave_out(
            "file",
            sorted(clip.file for clip in near),
            "shares audio with a test or validation clip",
        )
        clips = [clip for clip in clips if clip not in near]
        if (audio.needs_stereo or self.model.form.needs_stereo) and (
            mono := lack_of_stereo(clips, self.facts)
        ):
            raise UserError(describe_faults(mono.values()))
        return clips

    def seen(self, audio: FoldAudio) -> Seen:
        """What the student learns from besides the run's own clips."""
        excerpts = (
            Excerpt(self.facts[clip.path].digest, None, None) for clip in self.usable(audio)
        )
        return self.init.seen | Seen(trained=frozenset(excerpts))

    def teach(self, audio: FoldAudio, device: torch.device) -> Taught:
        """The teacher scores each of the student's windows, so no label is weak."""
        self.model.to(device)
        task, corpus = audio.task, audio.corpus
        labelled, windows = _each_window(audio.recordings["train"], task, audio.decoded.facts)
        scores = self._scores(labelled.clips, corpus.store, corpus.form)
        labels = torch.from_numpy(task.targets(clip.labels for clip in labelled.clips)).float()
        mixed = labels.lerp(scores, self.keys.share)
        if task.weak_labels:  # only the teacher can say where in a long clip a tag sounds
            mixed = torch.where(windows[:, None] > 1, scores * labels, mixed)
        parts, targets = [labelled], [mixed]
        if clips := self.usable(audio):
            form = Form(audio.sample_rate)
            facts = decode(clips, self.store, form, verify=True).facts
            whole = Recordings(clips, self.store.waveforms(form), facts)
            parts.append(_each_window(whole, task, facts)[0])
            targets.append(self._scores(parts[1].clips, self.store, lambda rate, _: Form(rate)))
        self.model.cpu()
        return Taught(parts, torch.cat(targets))

    def _scores(self, clips: Sequence[Clip], store: Store, form_for: Any) -> Tensor:
        self.model.apply(lambda part: getattr(part, "start_caching", lambda: None)())
        scores = torch.from_numpy(score_clips(self.model, clips, store, form_for).scores)[
            :, self.columns
        ]
        # A teacher may know more scenes than the student.
        return (
            scores / scores.sum(1, keepdim=True).clamp(min=1e-9)
            if self.model.task.one_label
            else scores
        )


def _each_window(
    recordings: Recordings, task: Task, facts: Mapping[Path, FileFacts]
) -> tuple[Recordings, Tensor]:
    """The windows as clips of their own, and for each how many its clip has."""
    samples, rate = round(task.clip_seconds * recordings.rate), recordings.rate
    clips, counts = [], []
    for clip, span, starts in zip(
        recordings.clips, recordings.spans, recordings.window_starts(samples), strict=True
    ):
        for start in (span.start + offset for offset in starts):
            clips.append(
                replace(clip, start=start / rate, end=min(start + samples, span.stop) / rate)
            )
            counts.append(len(starts))
    return Recordings(clips, recordings.waveforms, facts), torch.tensor(counts)
