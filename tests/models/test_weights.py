"""Fetching models: from a hub on loopback, from a bucket, and on a machine that lacks the launcher's folders."""

import hashlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from huggingface_hub import constants
from safetensors.numpy import save

from trackmine.errors import TrackmineError
from trackmine.files import Location
from trackmine.inference.remote import fetch_backbone, shared_copy
from trackmine.inference.weights import fetch_weights, is_downloaded

COMMIT = "c" * 40
FILES = {
    "config.json": b'{"architectures": ["Model"]}',
    "preprocessor_config.json": b"{}",
    "model.safetensors": save({"weight": np.ones(100)}),
}


class Hub(BaseHTTPRequestHandler):
    asked = []

    def do_HEAD(self):
        self.asked.append(path := self.path.partition("?")[0])
        if "/tree/" in path:
            listed = [{"type": "file", "path": n, "size": len(c), "oid": digest(c)} for n, c in FILES.items()]
            body = json.dumps(listed).encode()
        else:
            body = FILES.get(path.rpartition("/")[2]) or json.dumps({"id": "a/model", "sha": COMMIT}).encode()
        self.send_response(200)
        for name, value in {"Content-Length": len(body), "ETag": digest(body), "X-Repo-Commit": COMMIT}.items():
            self.send_header(name, value)
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *arguments):
        pass


def digest(content):
    return hashlib.sha1(content).hexdigest()


def contents(weights):
    return {name: (weights.folder / name).read_bytes() for name in FILES}


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setenv("TRACKMINE_CACHE", str(tmp_path / "cache"))
        yield
        server.shutdown()


def test_the_hub_is_asked_only_for_a_model_that_is_missing_incomplete_or_damaged():
    assert not is_downloaded("a/model")
    folder = fetch_weights("a/model").folder
    Hub.asked.clear()
    assert is_downloaded("a/model") and contents(fetch_weights("a/model")) == FILES and not Hub.asked
    (folder / "preprocessor_config.json").resolve().unlink()
    (folder / "preprocessor_config.json").unlink()
    assert not is_downloaded("a/model") and contents(fetch_weights("a/model")) == FILES
    for name, content in FILES.items():
        (folder / name).write_bytes(content[:-1])
        assert contents(fetch_weights("a/model")) == FILES


def test_a_hub_cache_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "hub").write_text("a file, which stops root too")
    with pytest.raises(TrackmineError, match=r"cannot write to the model cache .*set HF_HOME"):
        fetch_weights("a/model")


def test_a_damaged_copy_of_a_model_in_a_bucket_is_fetched_again(tmp_path):
    bucket = Location(f"memory://{tmp_path.name}/model")
    for name, content in FILES.items():
        (bucket / name).write_bytes(content)
    (fetch_weights(bucket.uri).folder / "model.safetensors").write_bytes(b"")
    assert contents(fetch_weights(bucket.uri)) == FILES


@pytest.mark.parametrize("description", ["config.json", "camera.json"])
def test_a_trained_models_local_backbone_reaches_a_worker(description, tmp_path):
    for folder in ("backbone", "trained"):
        for name, content in FILES.items():
            Location.of(tmp_path / "launcher" / folder / name).write_bytes(content)
    backbone = fetch_weights(str(tmp_path / "launcher/backbone")).version
    (tmp_path / "launcher/trained" / description).write_text(json.dumps({"backbone": backbone.model_dump()}))
    trained = fetch_weights(str(tmp_path / "launcher/trained")).version
    shipped = shared_copy(trained, Location(f"memory://{tmp_path.name}/work/models"))
    shutil.rmtree(tmp_path / "launcher")
    found = fetch_backbone(backbone, fetch_weights(shipped.id, shipped.revision).folder)
    assert found.version == backbone and contents(found) == FILES
