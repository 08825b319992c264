"""What Windows forbids, and files from older releases of torch."""

import gc

import psutil
import torch

from talking.media.audio import Sound
from talking.portrait.hallo2 import engine, weights
from talking.portrait.hallo2.config import UpsamplerConfig
from talking.portrait.hallo2.upsampler import Upsampler


def test_a_finished_job_holds_none_of_its_files_when_its_folder_is_moved(
    checkpoint, drawing, buzz, tmp_path, monkeypatch
):
    held = {}

    def discard(folder):
        process = psutil.Process()
        paths = [file.path for file in (*process.open_files(), *process.memory_maps())]
        held[folder.suffix] = [path for path in paths if path.startswith(str(folder))]

    monkeypatch.setattr(engine, "discard", discard)
    options = {"settings": engine.Settings(steps=1), "runtime": engine.Runtime(checkpoint, device="cpu")}
    gc.disable()  # a collection that happens to come in time would hide the fault
    try:
        engine.animate(*drawing, Sound(buzz(0.5)), tmp_path / "out.mp4", **options)
    finally:
        gc.enable()
    assert held == {".work": []}


def test_weights_in_torch_s_older_format_load(bench, tmp_path):
    config = UpsamplerConfig(4, 2, 1)
    state = bench.seeded(Upsampler, config).state_dict()
    torch.save({"params_ema": state}, tmp_path / "x2.pth", _use_new_zipfile_serialization=False)
    torch.testing.assert_close(weights.load(Upsampler, config, tmp_path / "x2.pth").state_dict(), state, atol=0, rtol=0)
