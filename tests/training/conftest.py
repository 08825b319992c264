import pytest

import talking
from talking.media.audio import Sound
from talking.media.video import read_frames
from talking.media.writer import write_video
from tests.hallo2.conftest import bench, checkpoint, tiny  # noqa: F401


@pytest.fixture(scope="session")
def footage(tmp_path_factory, spoken):
    """Our renders: a clip in which the face leaves, one in a labelled folder, one without sound. Two have captions."""
    folder = tmp_path_factory.mktemp("footage")
    frames = list(read_frames(talking.render_avatar(spoken, folder / "plain.mp4", size=320).path))
    write_video(folder / "mute.mp4", frames, None)
    write_video(folder / "plain.mp4", [*frames[:36], *[frames[0] * 0] * 5, *frames[41:]], Sound(spoken))
    talking.render_avatar(spoken, folder / "happy" / "1.mp4", size=320, emotion="happy", seed=1)
    (folder / "happy" / "1.txt").write_text("smiling")
    (folder / "plain.txt").write_text("calm")
    return folder


@pytest.fixture(scope="session")
def small():
    """For each trainer, settings that run in seconds from the tiny checkpoint, as arguments of its command."""
    restorer = "size=32, widths=[4,4,8], groups=2, codes=16, code_width=4, transformer_width=8, transformer_layers=1"
    settings = {
        "avatar": "steps=24 style_steps=0 size=128 most_frames=16",
        "speech": "steps=12 takes=4",
        "hallo2": "appearance_steps=4 motion_steps=8 appearance_batch=2 motion_batch=1 network.clip_frames=4 "
        "learning_rate=1e-3 adapter_rate=1e-2 unconditional=0.3",
        "enhancer": "scratch=true temporal_only=false codebook_steps=4 code_steps=8 fusion_steps=4 batch=2 frames=2",
    }
    arguments = {name: [f"--set={change}" for change in changes.split()] for name, changes in settings.items()}
    arguments["enhancer"].append(f"--set=network={{{restorer}}}")
    return arguments
