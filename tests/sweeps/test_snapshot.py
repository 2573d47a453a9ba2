import subprocess
import sys
from pathlib import Path

import audiotag
from audiotag.runs.code_digest import users_modules
from audiotag.runs.provenance import commit
from audiotag.sweeps.snapshot import take_snapshot


def test_a_snapshot_has_the_code_its_commit_and_a_way_to_its_data(tmp_path, monkeypatch):
    (tmp_path / "kit/weights").mkdir(parents=True)
    (tmp_path / "kit/weights/w.txt").write_text("heavy")
    (tmp_path / "kit/net.py").write_text(
        "import pathlib\nW = (pathlib.Path(__file__).parent / 'weights/w.txt').read_text()\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    modules = users_modules(["kit.net.Net"]) | {"audiotag": Path(audiotag.__file__)}
    snapshot = take_snapshot(modules, tmp_path / "code")
    assert take_snapshot(modules, tmp_path / "code") == snapshot
    (tmp_path / "kit/net.py").write_text("W = 'edited'")
    assert take_snapshot(modules, tmp_path / "code") != snapshot

    script = (
        "import kit.net, audiotag.runs.provenance as p; print(kit.net.W, p.commit(), p.__file__)"
    )
    shown = subprocess.check_output([sys.executable, "-c", script], cwd=snapshot, text=True)
    assert shown.startswith(f"heavy {commit()} {snapshot}")
    assert (snapshot / "kit/weights").is_symlink()
