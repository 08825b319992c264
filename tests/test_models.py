import hashlib
import subprocess
import sys
import threading
import time
import zipfile
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import huggingface_hub
import pytest

from talking import TalkingError, models

FETCH = ["-c", "from talking.cli import main; main()", "models", "--fetch"]


@pytest.mark.parametrize("name", ["whisper", "face-tracker"])
def test_a_warm_cache_needs_no_network(monkeypatch, name):
    folder = models.locate(name)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", pytest.fail)
    monkeypatch.setattr(models.subprocess, "run", pytest.fail)
    assert models.locate(name) == folder


def test_on_a_mac_auto_means_the_cpu():
    code = """
import torch
torch.accelerator.is_available = torch.backends.mps.is_available = torch.backends.mps.is_built = lambda: True
torch.accelerator.current_accelerator = lambda *_, **__: torch.device("mps")
from talking.models import choose_device
print(choose_device("auto"))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "cpu\n"


def test_an_absent_device_is_named():
    with pytest.raises(TalkingError, match="cuda:99"):
        models.choose_device("cuda:99")


@pytest.fixture
def wheel(tmp_path, monkeypatch):
    """The only one that pip can find, with the real face models in it, and an empty cache."""
    real, name = models.locate("face-tracker"), models.MODELS["face-tracker"].source.replace("==", "-")
    (tmp_path / "wheels").mkdir()
    with zipfile.ZipFile(path := tmp_path / "wheels" / f"{name}-py3-none-any.whl", "w") as archive:
        for file in models.MODELS["face-tracker"].files:
            archive.write(real / file, f"mediapipe/modules/{file}")
        archive.writestr(f"{name}.dist-info/WHEEL", "Wheel-Version: 1.0\n")
        archive.writestr(f"{name}.dist-info/METADATA", "Name: {}\nVersion: {}\n".format(*name.split("-")))
    monkeypatch.delenv("TALKING_MODELS", raising=False)
    for variable, value in {
        "PIP_NO_INDEX": 1,
        "PIP_FIND_LINKS": path.parent,
        "TALKING_CACHE": tmp_path / "cache",
    }.items():
        monkeypatch.setenv(variable, str(value))
    return path


def test_a_missing_model_says_what_to_do_and_doing_it_works(wheel, monkeypatch, tmp_path):
    wheel.unlink()
    with pytest.raises(TalkingError, match=r"'face-tracker'.*talking models --fetch face-tracker.*TALKING_MODELS"):
        models.locate("face-tracker")
    for file in models.MODELS["face-tracker"].files:
        (tmp_path / "face-tracker" / file).parent.mkdir(parents=True)
        (tmp_path / "face-tracker" / file).touch()
    monkeypatch.setenv("TALKING_MODELS", str(tmp_path))
    assert models.locate("face-tracker") == tmp_path / "face-tracker"


def fetch(name):
    return subprocess.Popen([sys.executable, *FETCH, name], stderr=subprocess.PIPE, text=True)


def ending(process):
    """The exit status, and the lines that are not about progress."""
    lines = process.communicate(timeout=300)[1].splitlines()
    return process.returncode, [line for line in lines if line and not line.startswith("Fetching")]


@pytest.mark.slow
def test_a_wheel_outlasts_a_full_disk_a_kill_and_a_second_process(wheel, full_disk, kill_at_write, chance, tmp_path):
    folder = tmp_path / "cache" / "face-tracker"
    with full_disk(100_000):
        process = fetch("face-tracker")
    assert ending(process) == (1, [f"talking: {folder}: cannot be written (File too large)."])
    assert kill_at_write(chance.randint(4, 16), folder, *FETCH[1:], "face-tracker")
    assert not models.cached("face-tracker") and list(folder.rglob("*.whl"))
    assert [ending(process) for process in [fetch("face-tracker") for _ in range(2)]] == [(0, [])] * 2
    assert models.cached("face-tracker") == folder and not list(folder.rglob("*.whl"))
    with zipfile.ZipFile(wheel) as archive:
        for file in models.MODELS["face-tracker"].files:
            assert (folder / file).read_bytes() == archive.read(f"mediapipe/modules/{file}")


class Hub(BaseHTTPRequestHandler):
    """Serves any repository. The weights stall after `stall` bytes, until `flowing` is set."""

    def do_HEAD(self):
        content = self.server.files[name := self.path.rpartition("/")[2]]
        self.server.calls.append((self.command, name))
        self.send_response(200)
        self.send_header("X-Repo-Commit", "0" * 40)
        self.send_header("ETag", hashlib.sha256(content).hexdigest())
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        return content

    def do_GET(self):
        if self.path.rpartition("/")[2] not in self.server.files:
            return self.send_error(404)
        content = self.do_HEAD()
        with suppress(ConnectionError):
            self.wfile.write(content[: self.server.stall])
            if len(content) > self.server.stall:
                self.server.flowing.wait()
                self.wfile.write(content[self.server.stall :])

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch, chance):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.files = {"config.json": b"{}", "model.safetensors": chance.randbytes(30 << 20)}
        server.calls, server.stall, server.flowing = [], chance.randrange(11 << 20, 29 << 20), threading.Event()
        for variable in ("TALKING_MODELS", "HF_HUB_OFFLINE", "HF_TOKEN"):
            monkeypatch.delenv(variable, raising=False)
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path))
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setenv("HF_HUB_DISABLE_PROGRESS_BARS", "1")
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.flowing.set()
        server.shutdown()


@pytest.mark.slow
def test_a_download_outlasts_a_full_disk_a_kill_and_a_second_process(hub, full_disk, kill_when, tmp_path):
    folder = tmp_path / "hub" / "models--microsoft--resnet-18"

    def parts():
        return set(folder.glob("blobs/*.incomplete"))

    with full_disk(1 << 20):
        process = fetch("resnet")
    assert ending(process) == (1, [f"talking: {folder}: cannot be written (File too large)."])
    kill_when(lambda: any(part.stat().st_size for part in parts()), *FETCH, "resnet")
    left, first = parts(), fetch("resnet")
    while first.poll() is None and not parts() - left:
        time.sleep(0.01)
    live, second = parts(), fetch("resnet")
    assert len(left) == len(live) == 1 and left != live
    while second.poll() is None and hub.calls.count(("HEAD", "model.safetensors")) < 4:
        time.sleep(0.01)
    assert parts() == live
    hub.flowing.set()
    assert [ending(first)[0], ending(second)[0]] == [0, 0] and not parts()
    assert next(folder.glob("snapshots/*/model.safetensors")).read_bytes() == hub.files["model.safetensors"]
    assert [name for method, name in hub.calls if method == "GET"] == ["config.json", *["model.safetensors"] * 3]
