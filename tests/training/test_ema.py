import numpy as np
import torch

from audiotag.config import compose
from audiotag.training.job import Job
from audiotag.training.module import TaggerModule
from tests.helpers import TINY_CNN, TINY_DATA, read_scores, targets_of, weights_of


def test_the_model_that_is_validated_and_saved_is_a_weighted_mean_of_the_steps(
    tmp_path, monkeypatch
):
    steps = []

    def note_weights(module, *_):
        steps.append({name: value.clone() for name, value in module.tagger.state_dict().items()})

    monkeypatch.setattr(TaggerModule, "on_train_batch_end", note_weights)
    overrides = [*TINY_DATA, *TINY_CNN, "trainer.max_epochs=2", f"output={tmp_path}"]
    job = Job(compose(overrides))
    run, taken = job.run(), steps[::4]
    # Polynomial averaging gives the nth update a share that rises as n (n + 1) ... (n + 10).
    shares = torch.tensor([np.prod(n + 1.0 + np.arange(11)) for n in range(len(taken))]).float()
    for name, found in weights_of(run).items():
        if found.is_floating_point():
            values = torch.stack([weights[name] for weights in taken], dim=-1)
            torch.testing.assert_close(found, values @ shares / shares.sum(), atol=1e-5, rtol=1e-4)

    scores = torch.from_numpy(read_scores(run.path / "valid_predictions.csv")).float()
    loss = job.tagger.task.loss(job.tagger.task.logits(scores), targets_of(job, "valid"))
    assert np.isclose(run.read_history()[-1]["valid_loss"], loss, atol=1e-5)
