"""The real client, against a stand-in for W&B's GraphQL service on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.helpers import audiotag_command


@pytest.fixture
def service():
    saved = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            data = {"viewer": {"id": "1", "entity": "lab", "username": "lab"}}
            if "upsertView" in request["query"]:
                saved.append(request["variables"])
                data = {"upsertView": {"view": {"id": "2", "name": request["variables"]["name"]}}}
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"data": data}).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", saved
        server.shutdown()


def test_the_workspace_groups_one_sweep_by_features_and_spatial(tmp_path, wandb_env, service):
    url, saved = service
    env = wandb_env | {"WANDB_BASE_URL": url, "WANDB_API_KEY": "0" * 40}
    result = audiotag_command("dashboard", "--sweep", "sweep-1a2b3c", cwd=tmp_path, env=env)
    assert result.returncode == 0, result.stderr
    assert result.stdout.startswith(f"{url}/lab/audiotag")
    (view,) = saved
    (runs,) = json.loads(view["spec"])["section"]["runSets"]
    grouping = [key["name"] for key in runs["grouping"]]
    assert grouping == ["choices.value.features", "choices.value.spatial"]
    assert "sweep-1a2b3c" in json.dumps(runs["filters"]) and "fold.value" in view["spec"]


def test_without_a_key_it_says_how_to_log_in(tmp_path, wandb_env):
    result = audiotag_command("dashboard", cwd=tmp_path, env=wandb_env)
    assert result.returncode == 1 and "wandb login" in result.stderr
