"""One config for any corpus."""

import numpy as np
import pytest
import torch

import audiotag
from audiotag.config import compose
from audiotag.inference.windows import note_lack_of_stereo
from audiotag.training.job import Job
from audiotag.training.settings import Recipe
from tests.helpers import TINY_CNN, audiotag_command, make_tagger, noise, write_wav

SIDES = {"left": [[1], [0.3]], "right": [[0.3], [1]]}


def job_on(folder, waveform_of, *overrides):
    for side, gains in SIDES.items():
        for number in range(15):
            waveform = waveform_of(noise(1, 8000, seed=[number, len(side)]), np.float32(gains))
            write_wav(folder / f"in/{side}/{number}.wav", waveform, 8000)
    data = ["data=folder", f"data.root={folder}/in", f"output={folder}/runs"]
    return Job(compose([*TINY_CNN, *data, *overrides]))


def test_classes_that_differ_only_in_direction_are_learnt_and_mono_is_still_scored(
    tmp_path, capsys
):
    run = job_on(tmp_path, np.multiply, "trainer.max_epochs=3").run()
    assert run.read_metrics()["score"] == 1
    tagger, mono = audiotag.load(run.path), noise(1, 8000, seed=99)
    note_lack_of_stereo.cache_clear()
    as_stereo = tagger.predict(mono.repeat(2, 0))
    assert "Note" not in capsys.readouterr().err
    for channels in (1, 4):
        assert tagger.predict(mono.repeat(channels, 0)) == pytest.approx(as_stereo, abs=1e-5)
    assert capsys.readouterr().err.count("scored without spatial cues") == 1

    write_wav(tmp_path / "in/left/0.wav", mono.repeat(4, 0), 8000)
    result = audiotag_command("evaluate", run.path, "in", cwd=tmp_path)
    assert result.returncode == 0 and "30 clips" in result.stdout
    assert "scored without spatial cues" in result.stderr


def test_cues_are_used_only_if_every_file_is_stereo(tmp_path):
    assert job_on(tmp_path / "a", lambda mono, _: mono).config["spatial"] == {}
    assert job_on(tmp_path / "b", lambda mono, _: mono.repeat(2, 0)).config["spatial"] == {}
    write_wav(tmp_path / "c/in/right/mono.wav", noise(1, 8000), 8000)
    assert job_on(tmp_path / "c", np.multiply, "fold=all").config["spatial"] == {}
    (tmp_path / "d/in/left").mkdir(parents=True)
    (tmp_path / "d/in/left/!damaged.wav").touch()
    assert job_on(tmp_path / "d", np.multiply, "data.skip_bad=true").tagger.front_end.channels == 2


def test_band_cues_of_known_sources():
    front_end = make_tagger("+experiment=recommended").front_end
    phases = 2 * np.pi * 1000 * np.arange(64_000) / 16_000
    tone, ahead = np.cos(phases), -np.sin(phases)
    cases = [
        ([tone, tone], [0, 0, 0]),
        ([tone, 0.5 * tone], [0.6, 0.2, 0]),
        ([tone, -tone], [0, 2, 0]),
        ([ahead, tone], [0, 1, 1]),
    ]
    features = front_end(torch.tensor(np.array([stereo for stereo, _ in cases])))
    levels, *cues = features[:, 100].chunk(4, dim=1)
    found = torch.stack(cues, dim=2)[:, levels[0].argmax()]
    np.testing.assert_allclose(found, [expected for _, expected in cases], atol=1e-4)
    assert not front_end(torch.zeros(1, 2, 64_000))[..., 80:].any()


def test_padding_repeats_the_sound_and_a_full_clip_is_left_alone():
    looped, plain = (
        make_tagger("+experiment=recommended", f"features.loop_padding={choice}").front_end
        for choice in (True, False)
    )
    clips = torch.from_numpy(noise(3, 2, 64_000))
    clips[0, :, 9_000:20_000], clips[1, :, 16_000:], clips[2] = 0, 0, 0
    found, expected = looped(clips), plain(clips)
    assert torch.equal(found[::2], expected[::2])
    assert torch.equal(found[1], expected[1, :51].repeat(4, 1)[:201])


def test_the_length_of_an_epoch_grows_with_the_root_of_the_data():
    recipe = Recipe(**compose(["+experiment=recommended"])["recipe"])
    sizes = [(10, 2), (100, 4), (400, 16), (40_000, 16), (100_000, 500)]
    assert [recipe.least_examples(*size) for size in sizes] == [1000, 1000, 4000, 40_000, 50_000]


@pytest.mark.parametrize(("balance", "expected"), [(True, 0.5), (False, 0.1)])
def test_a_rare_scene_gets_an_even_chance_where_the_sound_cannot_decide(
    tmp_path, balance, expected
):
    # One second of noise, rolled: no clip can be told from the others.
    sound = noise(1, 8000)
    for number in range(100):
        name = "common" if number % 10 else "rare"
        write_wav(tmp_path / f"in/{name}/{number}.wav", np.roll(sound, 80 * number), 8000)
    data = ["data=folder", f"data.root={tmp_path}/in", f"output={tmp_path}/runs", "fold=all"]
    data += ["data.relatives=false", "augment.noise_share=0"]
    longer = ["trainer.max_epochs=4", "recipe.optimizer.lr=0.01", f"recipe.balance={balance}"]
    tagger = audiotag.load(Job(compose([*TINY_CNN, *data, *longer])).run().path)
    scores = [tagger.predict(np.roll(sound, 7 + 333 * n))["rare"] for n in range(24)]
    assert np.mean(scores) == pytest.approx(expected, abs=0.15)
