import numpy as np
import pytest
import torch

import audiotag
from tests.helpers import (
    folder_job,
    read_rows,
    read_scores,
    scores_of,
    tiny_job,
    two_stage_job,
    weights_of,
    write_classes,
)


def test_two_processes_train_and_score_as_one_does(tmp_path):
    plain = ["trainer.precision=32", "model.dropout=0", "recipe.optimizer._target_=torch.optim.SGD"]
    plain += ["recipe.optimizer.lr=0.5", "trainer.max_epochs=2", "recipe.batch_size=29"]
    plain += ["data.segments=6", "data.chunks_per_segment=11", "fold=eval"]
    one = tiny_job(tmp_path, *plain).run()
    two = tiny_job(tmp_path, *plain, "trainer.devices=2").run()
    torch.testing.assert_close(weights_of(two), weights_of(one), atol=1e-5, rtol=0)
    for name in ("predictions.csv", "valid_predictions.csv"):
        found = read_scores(two.path / name)
        assert len(found) == 11
        np.testing.assert_allclose(found, read_scores(one.path / name), atol=1e-5)
    assert two.read_metrics()["per_class"] == pytest.approx(one.read_metrics()["per_class"])
    for found, expected in zip(two.read_history(), one.read_history(), strict=True):
        assert found | {"seconds": 0} == pytest.approx(expected | {"seconds": 0}, abs=1e-4)


@pytest.mark.parametrize("accelerator", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_both_stages_run_in_two_processes_and_the_saved_model_gives_the_scores(
    tmp_path, accelerator
):
    if accelerator == "cuda" and torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    job = two_stage_job(tmp_path, "trainer.devices=2", f"trainer.accelerator={accelerator}")
    run = job.run()
    assert [row["stage"] for row in read_rows(run.path / "history.csv")] == ["1", "2", "2"]
    alone = scores_of(job.tagger, job.data.recordings["test"])
    np.testing.assert_allclose(read_scores(run.path / "predictions.csv"), alone, atol=1e-5)


def test_with_batch_norm_the_predictions_are_still_the_saved_models(tmp_path):
    write_classes(tmp_path / "in", lambda name, n: f"{name}/{n}.wav")
    job = folder_job(tmp_path / "in", "trainer.devices=2", "recipe.min_steps=8")
    run = job.run()
    alone = scores_of(audiotag.load(run.path), job.data.recordings["test"])
    np.testing.assert_allclose(read_scores(run.path / "predictions.csv"), alone, atol=1e-5)
