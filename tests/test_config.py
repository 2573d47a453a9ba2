import re
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from audiotag import UserError
from audiotag.config import CONF, compose
from audiotag.instantiate import checked_arguments
from audiotag.training.job import Job
from tests.helpers import HOW_ASKED

OPTIONS = [
    f"{'+' * (path.parent.name == 'experiment')}{path.parent.name}={path.stem}"
    for path in sorted(CONF.glob("*/*.yaml"))
    if path.stem not in ("manifest", "folder", "pretrained", "encoder", "timm")  # these need files
]
OPTIONS.remove("features=yamnet")  # only model=yamnet can use it


@pytest.mark.parametrize("option", OPTIONS)
def test_every_shipped_option_builds(option, request):
    if option.endswith(("=yamnet", "=transfer")):  # so that nothing is downloaded
        cached = request.getfixturevalue("empty_cache") / "pretrained/yamnet.tflite"
        cached.parent.mkdir(parents=True)
        shutil.copy(request.getfixturevalue("yamnet_file"), cached)
    group, name = option.lstrip("+").split("=")
    assert Job(compose([option])).config["choices"][group] == name


def test_swapping_a_group_leaves_nothing_of_the_experiment_behind():
    swapped = compose(["+experiment=mfb_imd", "features=raw", "spatial=none"])
    assert swapped | HOW_ASKED == compose(["+experiment=raw"]) | HOW_ASKED


@pytest.mark.parametrize("path", ["2024_01", "take=1, (é)", "it's [a] \\", "1e3", "true", "a b"])
def test_paths_need_no_quoting(path):
    config = compose([f"data.root={path}", f"output={path}"])
    assert config["data"]["root"] == config["output"] == path


def test_a_tilde_is_the_home_folder():
    assert compose(["output=~/runs"])["output"] == f"{Path.home()}/runs"


@given(st.text("ab1 _=,()[]{}'\"\\:@+~*é鳥", min_size=1, max_size=12))
def test_any_path_arrives_unchanged(name):
    assert compose([f"data.root=/{name}"])["data"]["root"] == f"/{name}"


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("trainer.max_epoch=3", "Unknown key trainer.max_epoch. Did you mean trainer.max_epochs?"),
        ("+trainer.max_epoch=3", "Unknown key trainer.max_epoch. Did you mean trainer.max_epochs?"),
        ("+sed=1", "Unknown key sed. Did you mean seed?"),
        ("feature=raw", "Did you mean features?"),
        ("+model.filter=3", "Did you mean model.filters?"),
        ("+model.classes=3", "Unknown key model.classes"),
        ("+data.protocl=paper", "Did you mean data.protocol?"),
        ("+recipe.batch=3", "Did you mean recipe.batch_size?"),
        ("+recipe.optimizer.rate=3", "Unknown key recipe.optimizer.rate"),
        ("+spatial.n_fft=3", "spatial has no _target_"),
        ("+logger.project=x", "logger has no _target_"),
        ("features=trainable_mel +features.n_mel=3", "unexpected keyword argument 'n_mel'"),
        ("features=raw features.n_mels=3", "belongs to an option that is not selected"),
        ("hydra.launcher.partition=a", "belongs to an option that is not selected"),
        ("features=mbf", "features=mbf does not exist. Did you mean mfb?"),
        ("+experiment=mfb_idm", "Did you mean mfb_imd?"),
        ("experiment=mfb", "+experiment=mfb"),
        ("trainer=3", "A group takes the name of an option"),
        ("fold", "Settings are written KEY=VALUE"),
        ("fold=5", "fold=5 does not exist. Choose from: 0, 1, 2, 3, 4, eval, all."),
        ("data.protocol=loose", "'strict' or 'paper'"),
        ("seed=-1", "seed cannot be -1"),
        ("recipe.batch_size=0", "recipe.batch_size cannot be 0"),
        ("recipe.optimizer.lr=-1", "Invalid learning rate"),
        ("trainer.max_epochs=0", "trainer.max_epochs cannot be 0"),
        ("trainer.max_epochs=many", "trainer.max_epochs cannot be 'many'"),
        ("trainer.precision=bf16-true", "Choose from: auto, 32-true"),
        ("trainer.accelerator=abacus", "abacus"),
        ("+trainer.limit_val_batches=0", "is set by audiotag"),
        ("model._target_=nowhere.Net", "cannot import nowhere.Net"),
        ("features.n_mels=20", "features.filter_length=30) are longer than a frame"),
        ("+experiment=cdnn_crnn fold=0", "Choose from: 1, leaderboard, eval, all."),
        ("model=cdnn recipe.batch_size=50", "must be a multiple of 4"),
        ("model=cdnn trainer.accumulate_grad_batches=26", "too many for this batch size"),
        ("model=cdnn model.pooling=max", "'mean' or 'attention'"),
        ("features=cqt features.sr=16000", "above half the sample rate"),
        ("features=cqt features.spectrograms=[mel]", "'gammatone', 'logmel' or 'cqt'"),
        ("data=manifest", "data.path=FILE.csv"),
        ("features.n_mels=400", "lower n_mels"),
        ("model.patch_frames=300", "the front end gives 249"),
        ("spatial=imd spatial.hop_length=128", "249 frames of features but 497 of spatial"),
    ],
)
@pytest.mark.filterwarnings("ignore:Empty filters")
def test_mistakes_are_explained_before_any_data_is_touched(overrides, message, empty_cache):
    with pytest.raises(UserError, match=re.escape(message)):
        Job(compose(overrides.split()))
    assert not empty_cache.exists()


def test_a_part_may_have_annotations_that_only_a_type_checker_resolves():
    class Part:
        def __init__(self, size: OnlyForMypy):  # noqa: F821
            self.size = size

    assert checked_arguments("part", Part, {"size": 3}) == {"size": 3}
