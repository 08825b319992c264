import json
import runpy
import string
import wave
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper, save_model
from transformers import CLIPTextConfig, CLIPTextModel, Wav2Vec2Config, Wav2Vec2ForCTC

from talking.portrait.hallo2 import weights
from talking.portrait.hallo2.checkpoint import own_path
from talking.portrait.hallo2.config import AdapterConfig, AnimationConfig, RestorerConfig, UpsamplerConfig
from talking.portrait.hallo2.network import AnimationNetwork
from talking.portrait.hallo2.restorer import Restorer
from talking.portrait.hallo2.text import TextAdapter
from talking.portrait.hallo2.upsampler import Upsampler


@pytest.fixture(scope="session")
def bench():
    """The benchmark's module, which has the plain baseline and the seeded networks."""
    return SimpleNamespace(**runpy.run_path(Path(__file__).parents[2] / "benchmarks" / "hallo2.py"))


@pytest.fixture(scope="session")
def tiny():
    return AnimationConfig(
        size=32,
        widths=(8, 16),
        layers=1,
        heads=2,
        groups=2,
        context_width=8,
        audio_tokens=4,
        audio_hidden=16,
        wav2vec_layers=2,
        wav2vec_width=8,
        locator_widths=(2, 2, 4, 4),
    )


def write_recogniser(path):
    """An ONNX model with ArcFace's input and output."""
    kernel = np.random.default_rng(0).normal(size=(512, 3, 4, 4)).astype("f4")
    nodes = [
        helper.make_node("AveragePool", ["input.1"], ["pooled"], kernel_shape=[28, 28], strides=[28, 28]),
        helper.make_node("Conv", ["pooled", "kernel"], ["mixed"]),
        helper.make_node("Flatten", ["mixed"], ["1333"]),
    ]
    graph = helper.make_graph(
        nodes,
        "recogniser",
        [helper.make_tensor_value_info("input.1", TensorProto.FLOAT, [None, 3, 112, 112])],
        [helper.make_tensor_value_info("1333", TensorProto.FLOAT, [1, 512])],
        [numpy_helper.from_array(kernel, "kernel")],
    )
    path.parent.mkdir(parents=True)
    save_model(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)]), path)


def write_clip(folder):
    letters = [*string.ascii_lowercase, *(f"{letter}</w>" for letter in string.ascii_lowercase)]
    vocabulary = {token: index for index, token in enumerate([*letters, "<|startoftext|>", "<|endoftext|>"])}
    (folder / "tokenizer").mkdir(parents=True)
    (folder / "tokenizer" / "vocab.json").write_text(json.dumps(vocabulary))
    (folder / "tokenizer" / "merges.txt").write_text("#version: 0.2\n")
    (folder / "tokenizer" / "tokenizer_config.json").write_text("{}")
    shape = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = CLIPTextConfig(vocab_size=54, bos_token_id=52, eos_token_id=53, **shape)
    CLIPTextModel(config).save_pretrained(folder / "text_encoder")


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory, bench, tiny):
    """Every part, tiny and seeded, in the released layout, and `adapter.safetensors`."""
    root = tmp_path_factory.mktemp("checkpoint")
    restorer = RestorerConfig(32, (4, 4, 8), 2, codes=16, code_width=4, transformer_width=8, transformer_layers=1)
    weights.save(bench.seeded(AnimationNetwork, tiny), own_path(root, "hallo2"))
    weights.save(bench.seeded(Restorer, restorer), own_path(root, "restorer"))
    weights.save(bench.seeded(Upsampler, UpsamplerConfig(4, 2, 1)), own_path(root, "upsampler"))
    weights.save(bench.seeded(TextAdapter, AdapterConfig(tiny.attending_widths, 8, 8)), root / "adapter.safetensors")
    bench.seeded_vae((4, 4, 4, 4), 1, 2).save_pretrained(root / "sd-vae-ft-mse")
    shape = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 2, "num_attention_heads": 1}
    wav2vec = Wav2Vec2Config(conv_dim=[4] * 7, num_conv_pos_embedding_groups=2, mask_time_prob=0.0, **shape)
    torch.manual_seed(0)
    Wav2Vec2ForCTC(wav2vec).save_pretrained(root / "wav2vec" / "wav2vec2-base-960h")
    write_recogniser(root / "face_analysis" / "models" / "glintr100.onnx")
    write_clip(root / "stable-diffusion-v1-5")
    return root


@pytest.fixture(scope="session")
def buzz(tmp_path_factory):
    """Makes a WAV file of some seconds of uneven noise."""

    def write(seconds, seed=0):
        path, count = tmp_path_factory.mktemp("sound") / "buzz.wav", round(seconds * 16_000)
        samples = np.random.default_rng(seed).uniform(-9000, 9000, count) * np.sin(np.arange(count) / 900)
        with wave.open(str(path), "wb") as file:
            file.setparams((1, 2, 16_000, 0, "NONE", ""))
            file.writeframes(samples.astype("<i2").tobytes())
        return path

    return write


@pytest.fixture(scope="session")
def drawing():
    """A smooth 150 x 100 picture, and the points of a face 30 pixels wide around (100, 50)."""
    y, x = np.mgrid[:100, :150]
    points = np.random.default_rng(0).uniform(-15, 15, (478, 3)).astype("f4") + np.float32([100, 50, 0])
    return np.stack([x, 2 * y, 250 - x], axis=-1).astype(np.uint8), points
