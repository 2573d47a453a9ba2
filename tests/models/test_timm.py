import io

import numpy as np
import pytest
import timm
import torch

import audiotag
from audiotag import UserError
from audiotag.inference.export import export_onnx
from audiotag.models.pretrained.hub_timeout import limit_hub_timeout
from tests.helpers import QUICK, job_of, read_scores, write_classes

NAMES = ["resnet18.a1_in1k", "efficientnet_b0.ra_in1k", "mobilenetv3_large_100.ra_in1k"]


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    root = tmp_path_factory.mktemp("timm") / "calls"
    write_classes(root, lambda name, number: f"{name}/{number}.wav")
    return root


def timm_job(root, name, *overrides):
    small = ["features.n_mels=32", "recipe.batch_size=8", "recipe.min_steps=2", *QUICK]
    data = ["data=folder", f"data.root={root}"]
    return job_of(
        root.parent / "runs", "model=timm", f"model.name={name}", *data, *small, *overrides
    )


@pytest.mark.parametrize("name", NAMES)
def test_real_weights_are_tuned_in_their_last_block_and_open_offline(calls, name, monkeypatch):
    limit_hub_timeout()
    try:
        imagenet = timm.create_model(name, pretrained=True, in_chans=1, num_classes=0).state_dict()
    except OSError:
        pytest.skip(f"{name} cannot be fetched")
    job = timm_job(
        calls, name, "fine_tune.blocks=1", "fine_tune.frozen_epochs=1", "recipe.average=false"
    )
    run = job.run()
    assert run.read_record().outside_data == [name]

    monkeypatch.setattr("timm.models._builder.load_pretrained", None)
    model = audiotag.load(run.path)
    tuned = model.network.backbone.state_dict()
    changed = [not values.equal(imagenet[key]) for key, values in tuned.items()]
    assert changed == sorted(changed) and 0 < sum(changed) < len(changed) / 2
    found = [*model.predict(job.data.split.test[0].path).values()]
    np.testing.assert_allclose(found, read_scores(run.path / "predictions.csv")[0], atol=1e-4)


def test_without_weights_it_has_no_outside_data_and_exports(calls):
    run = timm_job(calls, "resnet10t", "model.pretrained=false").run()
    assert not run.read_record().outside_data
    assert export_onnx(audiotag.load(run.path), io.BytesIO()) < 1e-4


def test_a_network_for_one_image_size_gets_that_size(calls):
    tagger = timm_job(calls, "test_vit", "model.pretrained=false").tagger.eval()
    assert tagger(torch.randn(2, 1, tagger.form.samples)).shape == (2, 3)


@pytest.mark.parametrize(
    ("name", "message"), [("resnet81", "Did you mean resnet"), ("hf-hub:a/b", "not a network")]
)
def test_other_names_are_refused(calls, name, message):
    with pytest.raises(UserError, match=message):
        timm_job(calls, name)
