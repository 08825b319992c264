"""Hallo2 on ZeroGPU, with a stand-in for the platform's scheduler."""

import json
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import gradio as gr
import numpy as np
import pytest
from gradio_client import handle_file
from gradio_client.exceptions import AppError

from talking.jobs import Job
from talking.media.video import read_frames
from talking.portrait.hallo2.settings import Runtime
from talking.progress import silent
from talking.ui import zerogpu
from talking.ui.background import Step


def released_job(folder, frames, **recipe):
    Job.start(folder, {"steps": 40, "guidance": 3.5, "four_k": False} | recipe, frames, 48, lambda _: None)
    return folder


def test_a_slice_asks_for_what_the_job_needs_and_fits_an_anonymous_visitor_s_day(tmp_path):
    def asked(name, frames, **recipe):
        job = released_job(tmp_path / name, frames, **recipe)
        seconds = zerogpu.slice_seconds(job, Runtime(), zerogpu.SLICE_SECONDS)
        return 1.5 * zerogpu._duration(job, Runtime(), seconds)

    assert asked("a", 16, steps=10) < asked("b", 16) < asked("c", 32) < asked("d", 3000, steps=50, four_k=True) <= 120


def test_a_refused_slice_is_asked_for_again_at_one_clip(tmp_path, monkeypatch):
    asked = []

    def scheduler(_folder, _runtime, seconds):
        asked.append(seconds)
        if len(asked) != 2:
            raise gr.Error("No time is left.", title="ZeroGPU quota exceeded")
        yield Step("Animating")

    monkeypatch.setattr(zerogpu, "_slice", scheduler)
    notes = zerogpu.advance(released_job(tmp_path / "job", 3000), Runtime(), silent)
    assert asked[0] == zerogpu.SLICE_SECONDS > asked[1] == asked[2] and len(asked) == 3
    assert notes == ["Hallo2 stopped early. No time is left."]


class Scheduler(BaseHTTPRequestHandler):
    """Grants each visitor a number of calls."""

    def do_POST(self):
        url, status, reply = urlsplit(self.path), 200, {}
        query = dict(parse_qsl(url.query))
        self.server.calls.append((url.path, query))
        if url.path == "/schedule":
            self.server.quota[query["token"]] -= 1
            reply = {"idle": True, "nvidiaIndex": 0, "nvidiaUUID": "none", "allowToken": "go"}
            if self.server.quota[query["token"]] < 0:
                status, reply = 429, {"left": 0, "wait": 3600}
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def scheduler():
    with ThreadingHTTPServer(("127.0.0.1", 0), Scheduler) as server:
        server.calls, server.quota = [], {}
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def app(start_app, scheduler, tiny_hallo2, tmp_path_factory):
    return start_app(
        "--checkpoint",
        tiny_hallo2,
        script=Path(__file__).with_name("app_on_fake_zerogpu.py"),
        SPACE_ID="someone/talking",
        SPACES_ZERO_GPU="true",
        SPACES_ZERO_DEVICE_API_URL=f"http://127.0.0.1:{scheduler.server_port}",
        ZEROGPU_OFFLOAD_DIR=str(tmp_path_factory.mktemp("offload")),
    )


@pytest.fixture
def visitor(app, scheduler):
    def arrive(calls):
        scheduler.quota[name := f"visitor-{len(scheduler.quota)}"] = calls
        return app.client(headers={"x-ip-token": name})

    return arrive


@pytest.fixture(scope="module")
def order(photo, speech):
    media = {"image": handle_file(photo), "audio": handle_file(speech(2.4))}
    return media | {"engine": "hallo2", "steps": 1, "api_name": "/portrait"}


def frames(path):
    return np.array(list(read_frames(path)))


@pytest.mark.slow
def test_avatars_and_instant_portraits_cost_no_quota(visitor, scheduler, order, speech):
    client, before, audio = visitor(0), len(scheduler.calls), handle_file(speech(0.2))
    assert client.predict(audio, size="64", api_name="/avatar")[1]["complete"]
    assert client.predict(order["image"], audio, api_name="/portrait")[1]["engine"] == "instant"
    assert scheduler.calls[before:] == []


@pytest.mark.slow
def test_a_job_outlasts_the_quota_and_ends_the_same_here_or_at_home(
    app, visitor, scheduler, order, tiny_hallo2, examples, tmp_path
):
    so_far, report = visitor(3).predict(**order)
    assert (report["complete"], len(frames(so_far))) == (False, 48)
    assert "exceeded your ZeroGPU quota" in " ".join(report["notes"])
    workers = {int(query["pid"]) for path, query in scheduler.calls if path == "/allow"}
    assert workers and app.pid not in workers

    archive = visitor(0).predict(report["job"], api_name="/download_job")
    subprocess.run(
        [sys.executable, examples / "finish_job.py", archive, tmp_path / "home.mp4", tiny_hallo2], check=True
    )
    whole, resumed = visitor(9).predict(report["job"], api_name="/resume")
    assert resumed["complete"] and len(frames(whole)) == 60
    assert np.abs(frames(whole).astype(int) - frames(tmp_path / "home.mp4")).mean() < 0.5
    assert np.array_equal(frames(whole)[:48], frames(so_far))


@pytest.mark.slow
def test_the_4k_stage_runs_in_the_fork(visitor, order, speech):
    video, report = visitor(9).predict(**order | {"audio": handle_file(speech(0.08)), "four_k": True})
    assert report["complete"] and max(frames(video).shape) == 3840


@pytest.mark.slow
def test_a_message_survives_the_fork_without_the_server_s_folder(app, visitor, order):
    _, report = visitor(0).predict(**order)
    (app.folder / "cache" / "app-jobs" / report["job"] / "subject.safetensors").write_text("damaged")
    _, report = visitor(9).predict(report["job"], api_name="/resume")
    assert report["notes"][0].startswith("Hallo2 stopped early. subject.safetensors: cannot be read")
    with pytest.raises(AppError, match="No job has this token"):
        visitor(9).predict(report["job"][:-1], api_name="/resume")


@pytest.mark.slow
def test_a_visitor_who_leaves_stops_spending_quota(visitor, scheduler, order, speech):
    client = visitor(1000)
    call = client.submit(**order | {"audio": handle_file(speech(60)), "steps": 50})
    while not any(report["task"] == "Animating" for _, report in call.outputs()):
        assert not call.done()
        time.sleep(0.05)
    call.cancel()
    # This waits its turn behind the first run, so it returns only once that has ended.
    _, report = visitor(0).predict(call.outputs()[0][1]["job"], api_name="/resume")
    assert not report["complete"] and "exceeded your ZeroGPU quota" in report["notes"][0]
    assert list(scheduler.quota.values())[-2] > 950  # the whole job has 94 clips
