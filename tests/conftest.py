import os
from pathlib import Path

import av
import numpy as np
import pytest
import torch
from hypothesis import settings

from talking.media.audio import Sound

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")


@pytest.fixture(scope="session")
def shared():
    folder = Path(os.environ.get("TALKING_TEST_DATA", Path(__file__).parents[2] / "shared"))
    if not (folder / "footage").is_dir():
        pytest.skip(f"no test data in {folder}; set TALKING_TEST_DATA")
    return folder.resolve()


@pytest.fixture(scope="session")
def said():
    """Three seconds of the example speech, at 16 kHz."""
    return Sound(Path(__file__).parents[1] / "examples" / "speech.mp3").read()[:48_000]


@pytest.fixture(scope="session")
def save_sound():
    def save(path, samples, codec="pcm_s16le", rate=16_000, layout="mono", channel=None, **options):
        """`samples` at 16 kHz in any format; with `channel`, the other channels are silent."""
        planes = np.tile(samples.astype("f4"), (av.AudioLayout(layout).nb_channels, 1))
        if channel is not None:
            planes[np.arange(len(planes)) != channel] = 0
        with av.open(f"file:{path}", "w", options=options) as container:
            stream = container.add_stream(codec, rate, layout=layout)
            frame = av.AudioFrame.from_ndarray(planes, "fltp", layout)
            frame.rate, frame.pts = 16_000, 0
            container.mux(stream.encode(frame))
            container.mux(stream.encode(None))
        return path

    return save


@pytest.fixture(scope="session")
def spoken(tmp_path_factory, save_sound, said):
    return save_sound(tmp_path_factory.mktemp("spoken") / "speech.wav", said)
