import subprocess
import sys
import wave

import numpy as np
import pytest
import torch
from PIL import Image

from talking.errors import TalkingError
from talking.evaluation.lips import lip_scores, tracked_opening
from talking.face.articulation import eye_opening
from talking.face.pose import to_face_space
from talking.face.tracker import FaceTracker
from talking.footage.clips import track_clip
from talking.media.audio import Sound
from talking.media.video import read_frames
from talking.options import PortraitOptions
from talking.portrait import plan
from talking.portrait.picture import find_portrait
from talking.portrait.plan import plan_portrait
from talking.portrait.render import render_portrait
from tests.hallo2.conftest import bench, checkpoint, tiny  # noqa: F401


@pytest.fixture
def speech(example, tmp_path):
    """Makes a WAV file of the example's first seconds."""

    def write(seconds, gain=1):
        path = tmp_path / f"{seconds}-{gain}.wav"
        samples = Sound(example.with_name("speech.mp3")).read()[: round(seconds * 16_000)]
        with wave.open(str(path), "wb") as file:
            file.setparams((1, 2, 16_000, 0, "NONE", ""))
            file.writeframes((samples.clip(-1, 1) * 32767 * gain).astype("<i2").tobytes())
        return path

    return write


def frames(result):
    return np.array(list(read_frames(result.path)))


def test_the_video_has_the_photo_s_shape_and_the_sound_s_length(example, speech, tmp_path):
    image, steps = tmp_path / "a 100% café: 'wide'.webp", []
    Image.open(example).resize((400, 400)).crop((0, 30, 400, 371)).save(image)
    result = render_portrait(
        image, speech(1.3), tmp_path / "new" / "-out.mp4", device="cpu", progress=lambda *step: steps.append(step)
    )
    assert frames(result).shape == (33, 342, 400, 3)
    assert Sound(result.path).seconds == pytest.approx(1.3, abs=0.04)
    assert (result.engine, result.complete) == ("instant", True)
    assert "needs a GPU" in result.notes[0]
    assert steps[0][1:] == (0, 33)
    assert steps[-1][1:] == (33, 33)


def test_the_voice_moves_the_lips_and_in_silence_only_the_eyes_move(example, speech, tmp_path):
    silent = render_portrait(example, speech(3, 0), tmp_path / "silent.mp4", engine="instant")
    assert tracked_opening(silent.path).max() < 0.02
    eyes = eye_opening(to_face_space(FaceTracker().track(read_frames(silent.path)))[0])
    assert eyes.min() < 0.6 * np.median(eyes)
    voiced = render_portrait(example, speech(3, 0), tmp_path / "voiced.mp4", engine="instant", voice=speech(2))
    assert tracked_opening(voiced.path).max() > 0.05
    assert abs(Sound(voiced.path).read()).max() < 1e-3
    assert "The voice lasts 2.0 s" in voiced.notes[0]


def test_the_seed_and_the_prompt_set_the_motion(example, speech, tmp_path):
    def render(**options):
        return frames(
            render_portrait(example, speech(0.6, 0), tmp_path / "out.mp4", engine="instant", **options)
        ).astype(int)

    first = render()
    assert np.array_equal(first, render())
    assert not np.array_equal(first, render(seed=1))
    still, lively = (
        np.median(abs(np.diff(render(prompt=text), axis=0)).mean((1, 2, 3))) for text in ("frozen", "lively")
    )
    assert still < 0.4 * lively


def test_sizes(example, speech, tmp_path):
    large = tmp_path / "large.jpg"
    Image.open(example).resize((4200, 4200)).crop((0, 1050, 4200, 4200)).save(large)
    assert plan_portrait(large, speech(0.2), engine="instant").portrait.pixels.shape == (1440, 1920, 3)
    own_detail = plan_portrait(large, speech(0.2), engine="instant", four_k=True)
    assert (own_detail.portrait.pixels.shape, own_detail.notes) == ((2880, 3840, 3), ())


@pytest.mark.slow
def test_4k_says_when_it_enlarged(example, speech, tmp_path):
    result = render_portrait(example, speech(0.2), tmp_path / "out.mp4", engine="instant", four_k=True)
    assert max(frames(result).shape) == 3840
    assert "enlarged" in result.notes[0]


def test_hallo2_s_options_are_not_dropped_in_silence(example, speech, tmp_path):
    options = {"steps": 3, "adapter": tmp_path / "a", "hallo2": {"guidance": 2}, "job": tmp_path / "job"}
    notes = " ".join(render_portrait(example, speech(0.2), tmp_path / "out.mp4", engine="instant", **options).notes)
    assert all(word in notes for word in ("steps", "adapter", "guidance", "job"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"engine": "best"}, "engine must be one of auto, instant, hallo2, not 'best'"),
        ({"seed": -1}, "seed must be"),
        ({"prompt": "wearing a hat"}, "not understood"),
        ({"hallo2": {"speed": 2}}, "no setting 'speed'"),
        ({"device": "abacus"}, "not available"),
        ({"voice": "missing.wav"}, "missing.wav: no such file"),
    ],
)
def test_a_mistake_gives_a_message_and_no_file(example, speech, tmp_path, options, message):
    with pytest.raises(TalkingError, match=message):
        render_portrait(example, speech(0.2), tmp_path / "out.mp4", **options)
    assert [path.suffix for path in tmp_path.iterdir()] == [".wav"]


def test_a_cancelled_render_leaves_no_file(example, speech, tmp_path):
    def cancel(_task, done, _total):
        if done == 5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        render_portrait(example, speech(1), tmp_path / "out.mp4", engine="instant", progress=cancel)
    assert [path.suffix for path in tmp_path.iterdir()] == [".wav"]


def test_no_face_and_a_tiny_face(example, tmp_path):
    Image.new("RGB", (300, 200), "teal").save(tmp_path / "wall.png")
    with pytest.raises(TalkingError, match=r"wall\.png: no face"):
        find_portrait(tmp_path / "wall.png")
    Image.open(example).resize((56, 56)).save(tmp_path / "icon.png")
    with pytest.raises(TalkingError, match=r"icon\.png: the face is under"):
        find_portrait(tmp_path / "icon.png")


def test_a_profile_is_refused_and_of_two_faces_the_larger_is_taken(portraits):
    with pytest.raises(TalkingError, match=r"whistlers_mother\.jpg: .*profile"):
        find_portrait(portraits / "whistlers_mother.jpg")
    couple = find_portrait(portraits / "american_gothic.jpg")
    assert couple.box[0] > couple.pixels.shape[1] / 2
    assert "2 faces" in couple.notes[0]


@pytest.mark.parametrize(
    ("missing", "teraflops", "patience", "engine", "reason"),
    [
        (["hallo2"], 300, 600, "hallo2", ""),
        (["hallo2"], None, 600, "instant", "not been downloaded"),
        ([], 1, 600, "instant", "would take about"),
        ([], 300, 5, "instant", "would take about"),
    ],
)
def test_auto_takes_hallo2_only_where_it_will_finish_soon(
    example, speech, monkeypatch, missing, teraflops, patience, engine, reason
):
    monkeypatch.setattr(plan, "choose_device", lambda _name: torch.device("cuda"))
    monkeypatch.setattr(plan.hallo2_engine, "missing_models", lambda *_: missing)
    planned = plan.make_plan(PortraitOptions(example, speech(2)), patience, teraflops)
    assert planned.engine == engine
    assert reason in " ".join(planned.notes)


@pytest.mark.slow
def test_a_prompt_reaches_hallo2_either_way(example, speech, tmp_path, checkpoint):  # noqa: F811
    options = {"engine": "hallo2", "steps": 1, "checkpoint": checkpoint, "device": "cpu", "hallo2": {"guidance": 1}}

    def render(**more):
        return render_portrait(example, speech(0.2), tmp_path / f"{len(more)}.mp4", **options, **more)

    plain, reposed = render(), render(prompt="smiling")
    adapted = render(prompt="wearing a hat", adapter=checkpoint / "adapter.safetensors")
    assert (plain.engine, plain.notes) == ("hallo2", ())
    assert "re-posed" in " ".join(reposed.notes)
    assert "through the text adapter" in " ".join(adapted.notes)
    assert not np.array_equal(frames(plain), frames(reposed))
    assert not np.array_equal(frames(plain), frames(adapted))


@pytest.mark.slow
def test_without_a_prompt_transformers_is_not_imported(example, speech, tmp_path):
    code = "import sys, talking.portrait.render as r; r.render_portrait(*sys.argv[1:], device='cpu')"
    code += "; print('transformers' in sys.modules)"
    assert (
        subprocess.check_output([sys.executable, "-c", code, example, speech(0.2), tmp_path / "out.mp4"]).strip()
        == b"False"
    )


@pytest.mark.slow
def test_lips_follow_speakers_that_the_speech_model_never_heard(shared, facing, tmp_path):
    clips = [track_clip(path) for path in sorted((shared / "footage" / "grid").glob("*/*.mpg"))]

    def score(image, clip):
        video = render_portrait(image, clip.path, tmp_path / "out.mp4", engine="instant").path
        return lip_scores(tracked_opening(video), clip).correlation

    scores = np.array([[score(image, clip) for clip in clips] for image in facing])
    print(
        "",
        *(f"{image.name}: {row.mean():.3f} {row.round(2)}" for image, row in zip(facing, scores, strict=True)),
        sep="\n",
    )
    print(f"Lip correlation {scores.mean():.3f}")
    assert scores.shape == (6, 5)
    assert scores.mean() >= 0.75
