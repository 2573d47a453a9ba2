import ast
import subprocess
import sys
from pathlib import Path

import audiotag
from audiotag.inference.model_file import save_model
from tests.helpers import make_tagger

PACKAGE = Path(audiotag.__file__).parent
LEVELS = {"data": 1, "detection": 1, "inference": 3, "reports": 3, "tracking": 3}
LEVELS |= dict.fromkeys(["runs", "models", "features", "augment", "corpora"], 2)
LEVELS |= {"training": 4, "sweeps": 5, "run": 6, "cli": 6, "__init__": 6}


def imported_modules(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            yield node.module
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_imports_point_one_way_and_only_training_knows_lightning():
    for path in PACKAGE.rglob("*.py"):
        area = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for module in imported_modules(path):
            assert "lightning" not in module or area == "training", path
            if module.startswith("audiotag."):
                assert LEVELS.get(module.split(".")[1], 0) <= LEVELS.get(area, 0), (path, module)


def modules_loaded_by(code):
    script = f"import sys\n{code}\nprint(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


def test_help_and_prediction_avoid_slow_imports(finished, tmp_path):
    assert "torch" not in modules_loaded_by("import audiotag.cli")
    job, run = finished
    save_model(make_tagger("+experiment=cdnn_crnn", "model.width=0.01"), tmp_path / "model.pt")
    code = "import audiotag"
    for model in (run.path, tmp_path):
        code += f"; audiotag.load('{model}').predict('{job.data.split.test[0].path}')"
    slow = {"pytorch_lightning", "torchmetrics", "nnAudio.features", "hydra", "wandb", "scipy"}
    assert not slow & modules_loaded_by(code)
