"""Starting up: a first download and conversion, no connection, and whatever a kill or a full disk left behind."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from types import SimpleNamespace

import pytest

from emstremo import Emstremo, EmstremoError
from emstremo.chat import loading
from emstremo.storage import write_files

COMMIT = "a" * 40
FILES = {"config.json": b"{}", "model.safetensors": b"w" * 300_000}
FETCH = f"from emstremo.weights import Pretrained; print(Pretrained(name='mock/model', revision='{COMMIT}').folder())"


class MockHub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests += 1
        name = self.path.split("?")[0].rsplit("/", 1)[-1]
        listing = [
            {"type": "file", "path": path, "size": len(data), "oid": hashlib.sha1(data).hexdigest()}
            for path, data in FILES.items()
        ]
        body = (
            FILES.get(name)
            or json.dumps(listing if "/tree/" in self.path else {"id": "mock/model", "sha": COMMIT}).encode()
        )
        self.send_response(403 if name == self.server.broken else 200)
        for header, value in {
            "Content-Length": len(body),
            "ETag": hashlib.sha1(body).hexdigest(),
            "X-Repo-Commit": COMMIT,
        }.items():
            self.send_header(header, str(value))
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())


def python(*arguments, **environment):
    return subprocess.run(
        [sys.executable, *arguments], env=os.environ | environment, capture_output=True, text=True, input=""
    )


def test_a_broken_download_is_finished_with_progress_and_then_needs_no_network(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), MockHub) as hub:
        hub.requests, hub.broken = 0, "model.safetensors"
        Thread(target=hub.serve_forever, daemon=True).start()
        environment = {"HF_HUB_CACHE": str(tmp_path), "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}"}
        assert "Could not download mock/model" in python("-c", FETCH, **environment).stderr
        hub.broken = None
        resumed = python("-c", FETCH, **environment)
        assert Path(resumed.stdout.strip(), "model.safetensors").read_bytes() == FILES["model.safetensors"]
        assert "100%" in resumed.stderr
        hub.requests = 0
        assert python("-c", FETCH, **environment).stdout == resumed.stdout and hub.requests == 0
        hub.shutdown()


def test_a_backbone_without_safetensors_is_fetched_whole(tmp_path, monkeypatch):
    monkeypatch.delitem(FILES, "model.safetensors")
    monkeypatch.setitem(FILES, "pytorch_model.bin", b"old")
    with ThreadingHTTPServer(("127.0.0.1", 0), MockHub) as hub:
        hub.requests, hub.broken = 0, None
        Thread(target=hub.serve_forever, daemon=True).start()
        done = python("-c", FETCH, HF_HUB_CACHE=str(tmp_path), HF_ENDPOINT=f"http://127.0.0.1:{hub.server_port}")
        hub.shutdown()
    assert Path(done.stdout.strip(), "pytorch_model.bin").read_bytes() == b"old"


def test_offline_with_no_cache_is_one_sentence(tmp_path):
    done = python("-m", "emstremo", "reply", HF_HUB_CACHE=str(tmp_path), HF_HUB_OFFLINE="1")
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (1, "", 1)
    assert "connect to the internet" in done.stderr


def test_a_full_disk_leaves_the_old_files(tmp_path, monkeypatch):
    write_files(tmp_path, {"weights": b"old", "config": b"old"})
    write_bytes = Path.write_bytes

    def filling(path, content):
        if path.name == "config":
            raise OSError("No space left on device")
        write_bytes(path, content)

    monkeypatch.setattr(Path, "write_bytes", filling)
    with pytest.raises(OSError):
        write_files(tmp_path, {"weights": b"new", "config": b"new"})
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"weights": b"old", "config": b"old"}


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("weights.safetensors", lambda data: data[:-100], "incomplete"),
        ("config.json", lambda data: data[:50], "config.json: Invalid JSON"),
        ("config.json", lambda data: data.replace(b'"lora_rank": 2', b'"lora_rank": 4'), "does not fit"),
        ("config.json", lambda data: data.replace(b'"format_version": 1', b'"format_version": 9'), "newer Emstremo"),
    ],
)
def test_nothing_partial_is_loaded(tiny_checkpoint, tmp_path, name, damage, cause):
    folder = shutil.copytree(tiny_checkpoint, tmp_path / "copy")
    (folder / name).write_bytes(damage((folder / name).read_bytes()))
    with pytest.raises(EmstremoError, match=cause):
        Emstremo.load(folder)


@pytest.mark.parametrize(
    ("options", "cause"), [({"model": "papr"}, "No model 'papr'"), ({"device": "abacus"}, "not available")]
)
def test_a_wrong_name_is_explained(options, cause):
    with pytest.raises(EmstremoError, match=cause):
        Emstremo.load(**options)


def test_a_damaged_conversion_is_made_again_and_a_failed_one_costs_only_speed(
    tiny, tiny_checkpoint, tmp_path, monkeypatch, capsys
):
    good = loading._converted(tiny_checkpoint, tiny.network.config)
    copy = shutil.copytree(good, tmp_path / good.name)
    (tmp_path / "killed").mkdir()
    (copy / "pass.onnx").write_bytes(b"cut short")
    monkeypatch.setattr(loading, "cached_assets_path", lambda _: tmp_path)
    monkeypatch.setattr(
        loading.subprocess, "run", lambda *_, **__: SimpleNamespace(returncode=1, stderr="No space left")
    )
    slow = Emstremo.load(tiny_checkpoint, "cpu")
    assert "No space left" in capsys.readouterr().err and slow.chat().reply("hello").text
    assert not [path for path in tmp_path.iterdir() if path.is_dir()]

    def converts(command, **_):
        shutil.copytree(good, command[-1], ignore=shutil.ignore_patterns(loading.SIZES))
        return SimpleNamespace(returncode=0)

    monkeypatch.setattr(loading.subprocess, "run", converts)
    assert Emstremo.load(tiny_checkpoint, "cpu").chat().reply("hello", seed=0) == tiny.chat().reply("hello", seed=0)


def test_help_needs_no_torch_and_serving_no_training():
    script = "import sys, emstremo.cli; a = 'torch' in sys.modules; import emstremo.ui.server; "
    script += "print(a, 'emstremo.training' in sys.modules)"
    assert python("-c", script).stdout.split() == ["False", "False"]
