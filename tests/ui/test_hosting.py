"""Who is trusted, what is kept, and what a Space or an image is built from."""

import ast
import os
import re
import shutil
import subprocess
import sys
import threading
import time
import tomllib
from concurrent.futures import CancelledError
from dataclasses import replace
from importlib.metadata import packages_distributions
from pathlib import Path
from unittest.mock import Mock, create_autospec

import pytest
from huggingface_hub import HfApi, RepoCard
from huggingface_hub.errors import HfHubHTTPError
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from talking.errors import TalkingError
from talking.ui import deploy, hallo2_jobs, workspace
from talking.ui import host as hosts
from talking.ui.background import Background
from talking.ui.launch import read_options

ROOT = Path(__file__).parents[2]
DEPENDENCIES = {
    wanted.name: wanted
    for wanted in map(Requirement, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"])
}


@pytest.mark.parametrize(
    ("arguments", "environment", "address", "trusted"),
    [
        ([], {}, "127.0.0.1", True),
        ([], {"GRADIO_SERVER_NAME": "0.0.0.0"}, "127.0.0.1", True),
        (["--share"], {}, "127.0.0.1", False),
        (["--host", "0.0.0.0"], {}, "0.0.0.0", False),
        (["--host", "0.0.0.0", "--trusted"], {}, "0.0.0.0", True),
        ([], {"SPACE_ID": "someone/talking"}, "0.0.0.0", False),
    ],
)
def test_strangers_get_lower_limits_and_none_of_the_owner_s_avatars(arguments, environment, address, trusted):
    options, host = read_options(arguments, environment)
    assert (options.host, bool(host.avatars), host.limits) == (address, trusted, hosts.OWN if trusted else hosts.PUBLIC)


def test_a_share_link_cannot_be_trusted():
    with pytest.raises(SystemExit):
        read_options(["--share", "--trusted"], {})


def test_on_zerogpu_only_hallo2_uses_the_gpu():
    _, host = read_options([], {"SPACE_ID": "someone/talking", "SPACES_ZERO_GPU": "true"})
    assert (host.light_device, host.runtime.device) == ("cpu", "cuda")


def test_sweeping_takes_the_old_and_then_the_oldest_that_do_not_fit(tmp_path):
    for name, hours in (("expired", 3), ("older", 1.5), ("newer", 1), ("newest", 0)):
        (tmp_path / name).mkdir()
        (tmp_path / name / "file").write_bytes(bytes(100_000))
        for path in (tmp_path / name / "file", tmp_path / name):
            os.utime(path, (0, time.time() - hours * 3600))
    workspace.sweep(tmp_path, 2)
    assert {path.name for path in tmp_path.iterdir()} == {"older", "newer", "newest"}
    workspace.sweep(tmp_path, 2, 250_000e-9)
    assert {path.name for path in tmp_path.iterdir()} == {"newer", "newest"}


def test_a_full_store_refuses_a_new_job_and_keeps_the_others(tmp_path, monkeypatch):
    monkeypatch.setenv("TALKING_CACHE", str(tmp_path))
    monkeypatch.setattr(hosts, "PUBLIC", replace(hosts.PUBLIC, gigabytes=0))
    (job := workspace.jobs_folder() / hallo2_jobs.new_token(hosts.Host())).mkdir()
    (job / "sound").write_text("something")
    with pytest.raises(TalkingError, match="no room"):
        hallo2_jobs.new_token(hosts.Host())
    assert hallo2_jobs.find(job.name) == job


def test_dropping_a_handler_cancels_its_work():
    cancelled = threading.Event()

    def forever(progress):
        try:
            while True:
                progress("Working", 1, 2)
                time.sleep(0.01)
        except CancelledError:
            cancelled.set()

    steps = iter(Background(forever, every=0.01))
    assert next(step for step in steps if step.total) == ("Working", 1, 2)
    steps.close()
    assert cancelled.wait(30)


def locked(python="3.12", platform="linux"):
    lines = [line.split("#")[0].strip() for line in (ROOT / "requirements.txt").read_text().splitlines()]
    listed = map(Requirement, filter(None, lines))  # refuses -e, -r and an index, none of which a Space could use
    machine = {"python_version": python, "python_full_version": f"{python}.0", "sys_platform": platform}
    return {pin.name: str(pin.specifier) for pin in listed if not pin.marker or pin.marker.evaluate(machine)}


@pytest.mark.parametrize("python", ["3.11", "3.12", "3.13"])
@pytest.mark.parametrize("platform", ["linux", "darwin", "win32"])
def test_the_lock_pins_every_dependency_within_its_range(python, platform):
    pins = locked(python, platform)
    assert all(re.fullmatch(r"==[\w.]+", pin) for pin in pins.values())
    stale = [name for name, wanted in DEPENDENCIES.items() if pins.get(name, "==0")[2:] not in wanted.specifier]
    assert not stale, "run `make lock`"


def test_whatever_is_imported_is_declared():
    trees = [ast.parse(path.read_text(encoding="utf-8")) for path in (ROOT / "talking").rglob("*.py")]
    nodes = [node for tree in trees for node in ast.walk(tree)]
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module for node in nodes if isinstance(node, ast.ImportFrom) and not node.level]
    brought = {"talking", "gsplat", "spaces", "triton"}  # by an extra, by a Space and by torch
    outside = {name.split(".")[0] for name in names} - sys.stdlib_module_names - brought
    owners = packages_distributions()
    assert [name for name in outside if not DEPENDENCIES.keys() & map(canonicalize_name, owners[name])] == []


@pytest.mark.parametrize("newer_python", [True, False])
def test_make_passes_over_an_old_python_and_the_venv_that_it_left(tmp_path, newer_python):
    for name in ("Makefile", "README.md", "pyproject.toml", "requirements.txt"):
        shutil.copyfile(ROOT / name, tmp_path / name)
    scripts = {"bin/python3": "exit 1", ".venv/bin/python": "exit 1", ".venv/installed": ""}
    if newer_python:
        scripts["bin/python3.12"] = f'[ "$1" = -c ] && exec {sys.executable} "$@"; echo "ran 3.12 $*"; exit 1'
    for name, script in scripts.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "bin/sed").symlink_to(shutil.which("sed"))
    command = [shutil.which("make"), "run"]
    done = subprocess.run(command, cwd=tmp_path, env={"PATH": tmp_path / "bin"}, capture_output=True, text=True)
    assert ("ran 3.12 -m venv --clear .venv" in done.stdout) == newer_python
    assert ("needs Python 3.11, 3.12 or 3.13" in done.stderr) != newer_python


def test_the_space_and_the_image_take_the_same_supported_gradio():
    card = RepoCard.load(ROOT / "README.md").data.to_dict()
    assert (card["sdk"], card["app_file"], card["python_version"]) == ("gradio", "app.py", "3.12")
    assert len(card["short_description"]) <= 60
    assert card["sdk_version"] in DEPENDENCIES["gradio"].specifier
    assert locked()["gradio"] == f"=={card['sdk_version']}"


def test_deploying_leaves_private_files_behind(tmp_path):
    sent = ["app.py", "examples/speech.mp3", "presets/avatars/a/avatar.safetensors", "talking/ui/screen.js"]
    for name in [*sent, ".env", "me.mp4", "examples/me.jpg", "presets/avatars/a.work/checkpoint.safetensors"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert deploy.files_to_send(tmp_path) == sent


def test_deploying_sends_all_that_the_app_reads_and_a_dry_run_nothing(monkeypatch, capsys):
    monkeypatch.setattr(deploy, "HfApi", hub := create_autospec(HfApi))
    deploy.main(["someone/talking", "--dry-run"])
    assert "app.py\n" in capsys.readouterr().out and not hub.called
    deploy.main(["someone/talking"])
    assert hub.return_value.create_repo.call_args.kwargs["private"]
    read = [path for folder in ("talking", "presets") for path in (ROOT / folder).rglob("*") if path.is_file()]
    names = {path.relative_to(ROOT).as_posix() for path in read}
    left = names - set(hub.return_value.upload_folder.call_args.kwargs["allow_patterns"])
    assert [name for name in left if not re.search(r"__pycache__|\.work/|^presets/.*\.(py|yaml)$", name)] == []


@pytest.mark.parametrize(
    ("flags", "hardware"), [([], "zero-a10g"), (["--zero-gpu"], "zero-a10g"), (["--cpu"], "cpu-basic")]
)
def test_a_new_space_gets_zerogpu_unless_told_otherwise(monkeypatch, flags, hardware):
    monkeypatch.setattr(deploy, "HfApi", hub := create_autospec(HfApi))
    deploy.main(["someone/talking", *flags])
    assert hub.return_value.create_repo.call_args.kwargs["space_hardware"] == hardware


def test_a_refusal_for_want_of_a_plan_says_what_a_free_account_can_do(monkeypatch, capsys):
    monkeypatch.setattr(deploy, "HfApi", hub := create_autospec(HfApi))
    hub.return_value.create_repo.side_effect = HfHubHTTPError(
        "Payment required", response=Mock(status_code=402, headers={})
    )
    with pytest.raises(SystemExit):
        deploy.main(["someone/talking", "--cpu"])
    assert "only on ZeroGPU" in capsys.readouterr().err
