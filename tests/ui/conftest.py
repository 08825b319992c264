import os
import runpy
import shutil
import socket
import subprocess
import sys
import time
import wave
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from gradio_client import Client
from PIL import Image

from talking import models
from talking.media.audio import Sound

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def examples():
    return ROOT / "examples"


@pytest.fixture(scope="session")
def speech(tmp_path_factory, examples):
    """Makes a WAV file of the example's first seconds, repeated if need be."""
    samples = (Sound(examples / "speech.mp3").read().clip(-1, 1) * 32767).astype("<i2")

    def write(seconds):
        path = tmp_path_factory.mktemp("speech") / "speech.wav"
        with wave.open(str(path), "wb") as file:
            file.setparams((1, 2, 16_000, 0, "NONE", ""))
            file.writeframes(np.resize(samples, round(seconds * 16_000)).tobytes())
        return path

    return write


@pytest.fixture(scope="session")
def photo(tmp_path_factory, examples):
    with Image.open(examples / "portrait.jpg") as image:
        image.thumbnail((256, 256))
        image.save(path := tmp_path_factory.mktemp("photo") / "photo.png")
    return path


@pytest.fixture(scope="session")
def tiny_hallo2(tmp_path_factory):
    """The checkpoint that Hallo2's own tests use."""
    made = {
        name: f.__wrapped__
        for name, f in runpy.run_path(str(ROOT / "tests/hallo2/conftest.py")).items()
        if name in ("checkpoint", "bench", "tiny")
    }
    return made["checkpoint"](tmp_path_factory, made["bench"](), made["tiny"]())


@contextmanager
def _running(folder, options, script, environment):
    (folder / "cache").mkdir()
    (folder / "cache" / "face-tracker").symlink_to(models.locate("face-tracker"))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, script, "--host", "127.0.0.1", "--port", str(port), "--device", "cpu"]
    command += ["--avatars", folder / "avatars", *options]
    process = subprocess.Popen(command, env=os.environ | {"TALKING_CACHE": str(folder / "cache")} | environment)
    try:
        deadline = time.monotonic() + 300
        while True:
            with socket.socket() as knock:
                if knock.connect_ex(("127.0.0.1", port)) == 0:
                    break
            assert process.poll() is None and time.monotonic() < deadline, "the app did not start"
            time.sleep(0.2)
        url = f"http://127.0.0.1:{port}"

        def client(**more):
            more |= {"httpx_kwargs": {"timeout": 300}, "download_files": folder / "downloads"}
            return Client(url, verbose=False, analytics_enabled=False, **more)

        yield SimpleNamespace(url=url, pid=process.pid, folder=folder, client=client)
    finally:
        with suppress(psutil.NoSuchProcess):
            for child in psutil.Process(process.pid).children(recursive=True):  # ZeroGPU's idle workers would stay
                with suppress(psutil.NoSuchProcess):
                    child.kill()
        process.terminate()
        process.wait()


@pytest.fixture(scope="module")
def start_app(tmp_path_factory):
    """Starts `python app.py` on loopback, with folders of its own, for the rest of the module."""
    with ExitStack() as stack:
        yield lambda *options, script=ROOT / "app.py", **environment: stack.enter_context(
            _running(tmp_path_factory.mktemp("app"), options, script, environment)
        )


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright

    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on PATH")
    expect.set_options(timeout=180_000)
    offline = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
    devices = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream", "--enable-unsafe-swiftshader"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=offline + devices)
