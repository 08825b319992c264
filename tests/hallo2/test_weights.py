import os

import pytest
import torch
from safetensors.torch import save_file

from talking.errors import TalkingError
from talking.portrait.hallo2 import engine, weights
from talking.portrait.hallo2.checkpoint import Checkpoint, stored_config
from talking.portrait.hallo2.config import AdapterConfig, AnimationConfig, UpsamplerConfig
from talking.portrait.hallo2.upsampler import Upsampler

SMALL = UpsamplerConfig(4, 2, 1)


@pytest.fixture
def state(bench):
    return bench.seeded(Upsampler, SMALL).state_dict()


@pytest.mark.parametrize(
    "contain",
    [lambda s: s, lambda s: {"params": s}, lambda s: {"params": {}, "params_ema": s}],
    ids=["flat", "params", "ema"],
)
def test_released_containers_load(tmp_path, state, contain):
    torch.save(contain(state), tmp_path / "x2.pth")
    torch.testing.assert_close(weights.load(Upsampler, SMALL, tmp_path / "x2.pth").state_dict(), state, atol=0, rtol=0)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda s: s.pop("conv_hr.bias"), "conv_hr.bias is missing"),
        (lambda s: s.update(extra=torch.zeros(1)), "extra is unknown"),
        (lambda s: s.update({"conv_hr.bias": torch.zeros(9)}), "conv_hr.bias has another shape"),
        (lambda s: s.update(code=os.getcwd), "cannot be read"),
    ],
)
def test_loading_is_strict(tmp_path, state, change, cause):
    change(state)
    torch.save(state, tmp_path / "x2.pth")
    with pytest.raises(TalkingError, match=rf"x2\.pth.*{cause}"):
        weights.load(Upsampler, SMALL, tmp_path / "x2.pth")


def test_a_cut_off_file_is_named(tmp_path, state):
    torch.save(state, path := tmp_path / "x2.pth")
    path.write_bytes(path.read_bytes()[:-900])
    with pytest.raises(TalkingError, match=r"x2\.pth: cannot be read"):
        weights.load(Upsampler, SMALL, path)


def test_our_files_carry_their_shape_kind_and_version(checkpoint, tiny, tmp_path):
    assert Checkpoint(checkpoint).config("hallo2", AnimationConfig) == tiny
    with pytest.raises(TalkingError, match="not a Hallo2 adapter"):
        stored_config(checkpoint / "hallo2" / "net.safetensors", AdapterConfig)
    save_file({}, tmp_path / "new.safetensors", {"kind": "AdapterConfig", "version": "2"})
    with pytest.raises(TalkingError, match="version 2"):
        stored_config(tmp_path / "new.safetensors", AdapterConfig)


def test_a_wrong_folder_is_refused_and_not_filled_by_downloads(tmp_path):
    for folder in (tmp_path, tmp_path / "absent"):
        with pytest.raises(TalkingError, match="not a Hallo2 checkpoint"):
            Checkpoint(folder)


def test_the_notice_lists_only_what_is_missing(checkpoint, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_: None)
    monkeypatch.delenv("TALKING_MODELS", raising=False)
    assert engine.download_notice(engine.Settings(four_k=True, prompt="glad"), engine.Runtime(checkpoint)) == ""
    assert engine.missing_models() == ["hallo2", "vae", "wav2vec", "identity"]
    notice = engine.download_notice(engine.Settings(four_k=True))
    assert "6.8 GB" in notice
    assert notice.count("NON-COMMERCIAL") == 2
    (tmp_path / "hallo2").mkdir()
    (tmp_path / "hallo2" / "net.pth").touch()
    assert engine.missing_models(runtime=engine.Runtime(tmp_path)) == ["vae", "wav2vec", "identity"]
