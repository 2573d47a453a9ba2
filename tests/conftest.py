import os
import shutil
import socket
import tarfile
from pathlib import Path

import pytest
import torch
from hypothesis import settings

from audiotag.corpora.demo.demo_home import DemoHome
from tests.helpers import tiny_job

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("no CUDA device")


@pytest.fixture(scope="session", autouse=True)
def shared_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AUDIOTAG_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("AUDIOTAG_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def real_data():
    default = Path(__file__).parents[2] / "shared/data"
    folder = Path(os.environ.get("AUDIOTAG_TEST_DATA", default))
    if not folder.is_dir():
        pytest.skip(f"no real data in {folder}; set AUDIOTAG_TEST_DATA")
    return folder


@pytest.fixture(scope="session")
def yamnet_file(real_data):
    return real_data / "yamnet/yamnet.tflite"


@pytest.fixture(scope="session")
def real_chime_lists(real_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("chime")
    with tarfile.open(real_data / "chime_home/chime_home_without_audio.tar.gz") as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture(scope="session")
def tiny_home(shared_cache):
    return DemoHome(segments=12, chunks_per_segment=4).folder


@pytest.fixture
def home_copy(tiny_home, tmp_path):
    """A corpus in CHiME-Home's layout that a test may damage."""
    return shutil.copytree(tiny_home, tmp_path / "corpus/chime_home")


@pytest.fixture(scope="session")
def finished(tmp_path_factory, shared_cache):
    """A job on the evaluation set, and its run folder."""
    output = tmp_path_factory.mktemp("runs")
    job = tiny_job(output, "+experiment=mfb_imd", "fold=eval", "trainer.max_epochs=3")
    return job, job.run()


@pytest.fixture
def refusing_url():
    """A port of our own on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture
def wandb_env(tmp_path, refusing_url):
    """An environment in which W&B has no key, and no server but a closed port of ours."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("WANDB")}
    return env | {
        "HOME": str(tmp_path),
        "NETRC": str(tmp_path / "netrc"),
        "WANDB_BASE_URL": refusing_url,
        "WANDB_ERROR_REPORTING": "false",
    }
