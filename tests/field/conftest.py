"""Each engine, through the command line and through the app's API."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest

from talking import TalkingError
from talking.cli import main
from tests.field.makers import face, greys, video_file
from tests.ui.conftest import start_app, tiny_hallo2  # noqa: F401

DOORS = ["cli-avatar", "api-avatar", "api-instant", "cli-instant", "cli-hallo2", "api-hallo2"]


@pytest.fixture(scope="session")
def photo(tmp_path_factory):
    face().save(path := tmp_path_factory.mktemp("photo") / "photo.png")
    return path


@pytest.fixture(scope="module")
def client(start_app, tiny_hallo2):  # noqa: F811
    return start_app("--checkpoint", tiny_hallo2).client()


@pytest.fixture
def command(capsys):
    """Runs `talking`, and returns what it said. Its refusal is raised as a `TalkingError`."""

    def run(*arguments):
        try:
            main(list(map(str, arguments)))
        except SystemExit as refusal:
            assert str(refusal).startswith("talking: ") and "\n" not in str(refusal)
            raise TalkingError(str(refusal)) from refusal
        return capsys.readouterr().err

    return run


@pytest.fixture(params=DOORS)
def door(request, tmp_path, photo, command):
    """`door.render(audio, image)` gives the video and the notes. For an avatar, `image` gives the emotion.

    `door.share(cases)` is half of them, such that each meets every engine and both interfaces.
    """
    way, engine = request.param.split("-")

    def by_command(audio, image=None):
        output = tmp_path / "made" / "out.mp4"
        if engine == "avatar":
            arguments = ["avatar", audio, "--size=64", *([f"--emotion={image}"] if image else [])]
        else:
            arguments = ["portrait", image or photo, audio, f"--engine={engine}"]
        if engine == "hallo2":
            arguments += ["--steps=1", "--checkpoint", request.getfixturevalue("tiny_hallo2")]
        output.unlink(missing_ok=True)
        try:
            return output, command(*arguments, "-o", output, "--device=cpu")
        except TalkingError:
            assert not list(output.parent.glob("*"))
            raise

    def by_api(audio, image=None):
        from gradio_client import handle_file
        from gradio_client.exceptions import AppError

        if engine == "avatar":
            arguments = {"size": "64", "emotion_file": image and handle_file(image), "api_name": "/avatar"}
        else:
            arguments = {"image": handle_file(image or photo), "engine": engine, "steps": 1, "api_name": "/portrait"}
        try:
            video, report = request.getfixturevalue("client").predict(audio=handle_file(audio), **arguments)
        except AppError as refusal:
            raise TalkingError(str(refusal)) from refusal
        return Path(video), " ".join(report["notes"])

    def share(cases):
        return list(cases)[DOORS.index(request.param) % 2 :: 2]

    return SimpleNamespace(way=way, engine=engine, share=share, render=by_command if way == "cli" else by_api)


@pytest.fixture
def secret(tmp_path, said):
    """The URL of this test's folder, which holds secret.*, and the paths that were asked for there."""
    video_file(tmp_path / "secret.ts", greys(25), samples=said[:16_000])
    face().save(tmp_path / "secret0.png")
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            asked.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}", asked
        server.shutdown()
