"""Finding a checkpoint, in a folder or on a stand-in for the hub."""

import asyncio
import hashlib
import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants

from minutebook_settings import ConfigError
from minutebook_settings.models import LocalModel
from minutebook_worker.engines.base import EngineDied
from minutebook_worker.engines.local import LocalEngine, hub
from minutebook_worker.engines.local.checkpoint import find_checkpoint
from tests.local_engine.support import run, task

COMMIT = "c0" * 20
ON_THE_HUB = LocalModel(checkpoint="org/model")


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(name := self.path.partition("?")[0].rpartition("/")[2])
        listing = {"id": "org/model", "sha": COMMIT, "siblings": [{"rfilename": file} for file in self.server.files]}
        body = json.dumps(listing).encode() if self.path.startswith("/api/") else self.server.files.get(name, b"")
        status, code = self.server.error or (200, "")
        self.send_response(status)
        headers = {"X-Error-Code": code, "X-Repo-Commit": COMMIT, "ETag": hashlib.sha256(body).hexdigest()}
        for key, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(key, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET  # noqa: N815

    def log_message(self, *_):
        pass


@pytest.fixture
def server(smol, tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.files = {name: (smol.folder / name).read_bytes() for name in ("config.json", "tokenizer_config.json")}
        server.files |= {"tokenizer.json": b"{}", "model.safetensors": bytes(2_000_000), "model.onnx": b"unused"}
        server.asked, server.error = [], None
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_only_the_needed_files_are_fetched_and_a_warm_start_asks_nothing(server, monkeypatch, capsys):
    monkeypatch.setattr(hub, "SECONDS_BETWEEN_REPORTS", 0)
    cold = find_checkpoint(ON_THE_HUB)
    assert cold.revision == COMMIT
    assert {file.name for file in cold.folder.iterdir()} == server.files.keys() - {"model.onnx"}
    assert "Downloading org/model (model.safetensors): 2 of 2 MB\n" in capsys.readouterr().err
    server.asked.clear()
    assert (find_checkpoint(ON_THE_HUB), server.asked) == (cold, [])


def test_a_download_that_was_broken_off_goes_on_with_the_missing_shards(server):
    index = {"weight_map": {"a": "one.safetensors", "b": "two.safetensors"}}
    server.files |= {
        "model.safetensors.index.json": json.dumps(index).encode(),
        "one.safetensors": b"1",
        "two.safetensors": b"2",
    }
    shard = find_checkpoint(ON_THE_HUB).folder / "two.safetensors"
    shard.unlink()
    find_checkpoint(ON_THE_HUB)
    assert shard.read_bytes() == b"2"


@pytest.mark.parametrize(
    ("file", "content", "why"),
    [
        ("config.json", {"architectures": ["MambaForCausalLM"]}, "MambaForCausalLM"),
        ("tokenizer_config.json", {}, "no chat template"),
    ],
)
async def test_a_checkpoint_that_cannot_run_is_refused_before_its_weights_are_fetched(server, file, content, why):
    server.files[file] = json.dumps(content).encode()
    with pytest.raises(ConfigError, match=why):
        await LocalEngine(ON_THE_HUB).start()
    assert "model.safetensors" not in server.asked


@pytest.mark.parametrize(
    ("error", "why"),
    [
        ((403, "GatedRepo"), "is gated"),
        ((404, "RepoNotFound"), "not found"),
        ((404, "RevisionNotFound"), "no revision"),
    ],
)
def test_the_hubs_refusal_is_one_clear_line(server, error, why):
    server.error = error
    with pytest.raises(ConfigError, match=f"^The checkpoint org/model .*{why}.*$"):
        find_checkpoint(ON_THE_HUB)


@pytest.mark.parametrize(("name", "why"), [("./no/such/folder", "does not exist"), ("not a name", "neither a folder")])
def test_a_name_that_leads_nowhere_is_refused(server, name, why):
    with pytest.raises(ConfigError, match=why):
        find_checkpoint(LocalModel(checkpoint=name))


@pytest.mark.parametrize(
    ("changes", "why"),
    [
        ({"config": None}, "no config.json"),
        ({"tokenizer": None}, "no tokenizer.json"),
        ({"tokenizer": {"model": 5}}, "Cannot read .*tokenizer.json"),
        ({"tokenizer_config": {"chat_template": "{% if %}"}}, "not valid Jinja"),
        ({"model": None}, "safetensors"),
    ],
)
async def test_a_broken_folder_is_refused_with_the_cause(altered, changes, why):
    with pytest.raises(ConfigError, match=why):
        await LocalEngine(altered(**changes)).start()


async def test_an_engine_that_stops_under_a_completion_leaves_it_for_another_worker(altered):
    engine = LocalEngine(altered())
    await engine.start()
    batches = engine.generate(task("Hi", ignore_eos=True))
    await anext(batches)
    await engine.stop()
    assert await asyncio.wait_for(engine.wait_until_dead(), 60)
    with pytest.raises(EngineDied):
        await run(engine, "Hi")
    await batches.aclose()


@pytest.mark.slow
def test_the_worker_side_imports_no_torch():
    code = "import sys, minutebook_worker.engines.local; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
