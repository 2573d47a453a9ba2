import copy
import io
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
import transformers

import audiotag
from audiotag import UserError
from audiotag.config import compose
from audiotag.inference.export import export_onnx
from audiotag.models.pretrained.encoder import Encoder
from audiotag.models.pretrained.hub_timeout import limit_hub_timeout
from audiotag.training.job import Job
from tests.helpers import QUICK, call, noise, read_scores, write_classes, write_wav

pytestmark = pytest.mark.filterwarnings("ignore:At least one mel filter")
SMALL = {
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 32,
}


def save_random(family, folder):
    """As the hub holds them: with a head, which is not ours to use."""
    torch.manual_seed(0)
    if family == "ast":
        config = transformers.ASTConfig(**SMALL, max_length=200, initializer_range=0.3)
        model = transformers.ASTForAudioClassification(config)
        extractor = transformers.ASTFeatureExtractor(max_length=200)
    else:
        config = transformers.AutoConfig.for_model(family, **SMALL, conv_dim=[8] * 7)
        model = transformers.AutoModelForCTC.from_config(config)
        extractor = transformers.Wav2Vec2FeatureExtractor()
    model.save_pretrained(folder)
    extractor.save_pretrained(folder)
    return model.eval().base_model, extractor


@pytest.mark.parametrize("family", ["ast", "wav2vec2", "hubert", "wavlm"])
def test_embeddings_equal_those_of_hugging_faces_own_pipeline(tmp_path, family):
    model, extractor = save_random(family, tmp_path)
    clips = noise(2, 20_000) * np.array([[1], [0.01]], np.float32)
    with torch.no_grad():
        output = model(**extractor(list(clips), sampling_rate=16_000, return_tensors="pt"))
    expected = output.pooler_output if family == "ast" else output.last_hidden_state.mean(1)
    encoder = Encoder(16_000, str(tmp_path), None)
    for layer in (encoder, Encoder(16_000, "", **encoder.stored_arguments(), blank=True)):
        torch.testing.assert_close(layer(torch.tensor(clips))[..., 0], expected, atol=2e-3, rtol=0)


def test_whispers_real_weights_give_its_own_embeddings():
    name = "openai/whisper-tiny"
    limit_hub_timeout()
    try:
        model = transformers.WhisperModel.from_pretrained(name).eval()
    except OSError:
        pytest.skip(f"{name} cannot be fetched")
    clip = call(700, 2, 16_000)
    inputs = transformers.AutoFeatureExtractor.from_pretrained(name)(
        clip[0], sampling_rate=16_000, return_tensors="pt"
    )
    with torch.no_grad():
        expected = model.encoder(inputs.input_features).last_hidden_state[:, :100].mean(1)
    stored = Encoder(16_000, name, None).stored_arguments()
    found = Encoder(16_000, "", **stored, blank=True)(torch.tensor(clip))
    torch.testing.assert_close(found[..., 0], expected, atol=1e-3, rtol=0)


def test_each_clip_is_encoded_once_and_the_model_needs_nothing_else(
    tmp_path, monkeypatch, refusing_url
):
    save_random("ast", tmp_path / "ast")
    for number in range(30):
        hertz = (400, 3000)[number % 2]
        write_wav(tmp_path / f"in/{hertz}/{number}.wav", call(hertz, 1, seed=number), 8000)
    encoded, embed = [], Encoder._embed
    monkeypatch.setattr(
        Encoder, "_embed", lambda self, clips: encoded.extend(clips) or embed(self, clips)
    )
    overrides = [
        "+experiment=recommended",
        "model=pretrained",
        f"model.name={tmp_path}/ast",
        *QUICK,
    ]
    overrides += [
        "data=folder",
        f"data.root={tmp_path}/in",
        f"output={tmp_path}",
        "trainer.max_epochs=3",
    ]
    for fold in (0, 1):
        job = Job(compose([*overrides, f"fold={fold}"]))
        run = job.run()
    assert sum(bool(clip.any()) for clip in encoded) == 30
    assert run.read_metrics()["score"] == 1
    monkeypatch.undo()

    shutil.rmtree(tmp_path / "ast")
    file = job.data.split.test[0].path
    script = f"import audiotag; print(*audiotag.load('{run.model}').predict('{file}').values())"
    env = os.environ | {"HF_HOME": str(tmp_path / "empty"), "HF_ENDPOINT": refusing_url}
    scores = subprocess.check_output([sys.executable, "-c", script], env=env).split()
    np.testing.assert_allclose(
        np.array(scores, float), read_scores(run.path / "predictions.csv")[0], atol=1e-5
    )
    assert export_onnx(audiotag.load(run.path), io.BytesIO()) < 1e-4

    content = torch.load(run.model, weights_only=True)
    stored = content["parts"]["features"]["arguments"]["stored"]
    stored["config"] |= {"attn_implementation": "someone/kernel", "auto_map": {"AutoModel": "x.Y"}}
    torch.save(content, tmp_path / "odd.pt")
    assert audiotag.load(tmp_path / "odd.pt").predict(file) == audiotag.load(run.path).predict(file)
    stored["config"]["num_hidden_layers"] = 10**7
    torch.save(content, tmp_path / "odd.pt")
    with pytest.raises(UserError, match="it claims"):
        audiotag.load(tmp_path / "odd.pt")


def test_a_folder_that_is_no_encoder_is_explained(tmp_path):
    transformers.BertConfig().save_pretrained(tmp_path)
    with pytest.raises(UserError, match="of the type bert"):
        Encoder(16_000, str(tmp_path), None)


@pytest.mark.parametrize("family", ["ast", "wav2vec2"])
def test_an_encoders_last_block_is_fine_tuned_and_saved(tmp_path, family):
    save_random(family, tmp_path / "encoder")
    write_classes(tmp_path / "in", lambda name, number: f"{name}/{number}.wav")
    overrides = ["model=pretrained", f"model.name={tmp_path}/encoder", "data=folder", *QUICK]
    overrides += [f"data.root={tmp_path}/in", f"output={tmp_path}", "recipe.min_steps=2"]
    job = Job([*overrides, "fine_tune.blocks=1", "fine_tune.frozen_epochs=1", "fine_tune.lr=0.01"])
    encoder = job.tagger.parts["features"]
    before = copy.deepcopy(encoder.model.state_dict())
    (block,) = encoder.pretrained_blocks[-1]
    model = audiotag.load((run := job.run()).path)
    after = model.parts["features"].model.state_dict()
    changed = sum(not values.equal(after[name]) for name, values in before.items())
    assert len(block.state_dict()) - 1 <= changed <= len(block.state_dict())
    found = [*model.predict(job.data.split.test[0].path).values()]
    np.testing.assert_allclose(found, read_scores(run.path / "predictions.csv")[0], atol=1e-5)
