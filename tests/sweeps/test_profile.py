from types import SimpleNamespace

import pytest

from audiotag import UserError
from audiotag.sweeps.slurm import Slurm, with_profile


def test_the_command_line_overrides_the_profile_and_that_the_defaults(tmp_path):
    path = tmp_path / "lab.yaml"
    spec = {"profile": str(path), "qos": "typed", "mem_gb": 16, "additional_parameters": {"a": 1}}
    with pytest.raises(UserError, match=r"lab\.yaml is not a file"):
        with_profile(spec, [])
    path.write_text("qos: saved\nmem_gb: 3\nadditional_parameters: {a: 2, b: 2}\n")
    typed = ["hydra.launcher.qos=typed", "+hydra.launcher.additional_parameters.a=1"]
    assert with_profile(spec, typed) == spec | {
        "mem_gb": 3,
        "additional_parameters": {"a": 1, "b": 2},
    }


@pytest.mark.parametrize(("devices", "gpus"), [(1, 1), (4, 4), ([0, 2], 3), ("auto", 1)])
def test_a_job_asks_for_every_gpu_that_it_names(devices, gpus):
    launcher = SimpleNamespace(gpus_per_node=None)
    assert Slurm._gpus(launcher, {"trainer": {"devices": devices}}) == gpus
