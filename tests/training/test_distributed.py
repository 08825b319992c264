import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from accelerate.commands.config.config_args import load_config_from_file
from safetensors.torch import load_file

from talking.files import PRESETS, cache_folder

MODULES = {
    "avatar": "talking.avatar.train",
    "speech": "talking.speech_training.train",
    "hallo2": "talking.portrait.hallo2_training.train",
    "enhancer": "talking.portrait.enhancer_training.train",
}
# A stage, and a step of it that comes after a checkpoint. The avatar's is between two of its densifications.
KILL_AT = {"avatar": "out.work:7", "speech": "out.work:7", "hallo2": "stage-2:4", "enhancer": "codes:4"}


@pytest.fixture(scope="module")
def cache(tmp_path_factory, footage):
    """Empty but for the models, so that the processes also prepare the footage together."""
    folder = tmp_path_factory.mktemp("cache")
    (folder / "face-tracker").symlink_to(cache_folder("face-tracker"))
    return folder


@pytest.fixture
def launch(footage, checkpoint, small, cache):
    def run(trainer, folder, config, *flags, kill_at="never"):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        launcher = ["-m", "accelerate.commands.launch", "--config_file", PRESETS / "accelerate" / f"{config}.yaml"]
        launcher += ["--num_processes=2", f"--main_process_port={port}", *flags]
        arguments = [footage, "-o", folder / "out", *small[trainer]]
        arguments += {"avatar": ["--set=style_steps=5"], "speech": []}.get(trainer, ["--checkpoint", checkpoint])
        folder.mkdir(exist_ok=True)
        (folder / "0.log").unlink(missing_ok=True)
        command = [
            sys.executable,
            *launcher,
            Path(__file__).with_name("launched.py"),
            folder,
            kill_at,
            MODULES[trainer],
        ]
        environment = os.environ | {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1", "TALKING_CACHE": str(cache)}
        return subprocess.run([*command, *arguments], env=environment, capture_output=True, text=True, timeout=900)

    return run


def same(a, b):
    a, b = load_file(a), load_file(b)
    return a.keys() == b.keys() and all(torch.equal(a[name], b[name]) for name in a)


@pytest.mark.distributed
@pytest.mark.parametrize(
    ("trainer", "config", "flags"),
    [
        ("avatar", "many-gpus", []),
        ("speech", "many-gpus", ["--mixed_precision=no"]),
        ("hallo2", "many-gpus", ["--gradient_accumulation_steps=2"]),
        ("enhancer", "many-gpus", []),
        ("hallo2", "fsdp", []),
        ("enhancer", "fsdp", []),
    ],
)
def test_replicas_stay_equal_and_a_killed_run_ends_as_an_unbroken_one(launch, tmp_path, trainer, config, flags):
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    done = launch(trainer, whole, config, *flags)
    assert done.returncode == 0 and done.stdout.split() == [str(whole / "out")], done.stderr[-6000:]
    for first in (stages := sorted(path for path in whole.glob("*.0") if "before" not in path.name)):
        assert same(first, first.with_suffix(".1")) and not same(first, first.with_suffix(".before.0"))
    assert len(stages) == {"avatar": 2, "speech": 1, "hallo2": 2, "enhancer": 3}[trainer]
    logs = [(whole / f"{rank}.log").read_text() for rank in "01"]
    seeds = [{line for line in log.splitlines() if " step 1 " in line} for log in logs]
    assert seeds[0] and not seeds[0] & seeds[1]  # each drew its own batches
    assert ("DTensor" in logs[0]) == (config == "fsdp")
    if trainer == "avatar":
        before, after = (load_file(whole / f"out.work.{when}")["avatar.attributes"] for when in ("before.0", "0"))
        assert (before != after).any(1).sum() > 100  # only splitting changes these

    assert launch(trainer, broken, config, *flags, kill_at=KILL_AT[trainer]).returncode
    assert not list(broken.glob("out/**/*.safetensors"))
    done = launch(trainer, broken, config, *flags)
    assert done.returncode == 0, done.stderr[-6000:]
    stage, step = KILL_AT[trainer].split(":")
    assert (broken / "0.log").read_text().startswith(f"{stage} step {int(step) - 1} ")
    results = list(whole.glob("out/**/*.safetensors"))
    assert results and all(same(path, broken / path.relative_to(whole)) for path in results)


@pytest.mark.parametrize(("name", "kind"), [("one-gpu", "NO"), ("many-gpus", "MULTI_GPU"), ("fsdp", "FSDP")])
def test_accelerate_reads_its_configurations(name, kind):
    assert load_config_from_file(str(PRESETS / "accelerate" / f"{name}.yaml")).distributed_type.value == kind
