import json
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

import talking
from talking import TalkingError
from talking.avatar.look import Look
from talking.avatar.settings import AvatarSettings
from talking.avatar.staging import stage_look
from talking.avatar.train import train_avatar
from talking.cli import main
from talking.face.pose import template
from talking.media.audio import Sound
from talking.media.video import read_frames
from talking.media.writer import write_video
from talking.speech.model import articulate
from talking.training import loop
from talking.training.settings import read_settings, work_folder


class Line(loop.Trainee):
    def __init__(self, broken_from=10**9):
        super().__init__()
        self.slope, self.broken_from = torch.nn.Parameter(torch.zeros(())), broken_from

    def forward(self, step, random):
        x = random.normal() + torch.randn(())
        return {"fit": (self.slope * x - 3 * x).square() * (torch.nan if step >= self.broken_from else 1)}

    def make_optimizer(self):
        return torch.optim.Adam(self.parameters(), 0.02)


def test_a_bad_loss_stops_training_and_the_resumed_run_equals_an_unbroken_one(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "_CHECKPOINT_SECONDS", 0)
    unbroken, resumed, steps = Line(), Line(), []
    loop.train(unbroken, 250, tmp_path / "a", 0)
    with pytest.raises(TalkingError, match="not finite"):
        loop.train(Line(broken_from=150), 250, tmp_path / "b", 0)
    loop.train(resumed, 250, tmp_path / "b", 0, lambda _task, done, _total: steps.append(done))
    assert steps[0] == 100 and resumed.slope == unbroken.slope > 2


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_settings_as_editors_save_them(tmp_path, encoding):
    (tmp_path / "s.toml").write_bytes('credit = "Filmed by Zoë Müller"\r\nsteps = 5\r\nlips = 1\r\n'.encode(encoding))
    settings = read_settings(AvatarSettings, tmp_path / "s.toml", ["steps=7", "esam=false"])
    assert settings == AvatarSettings(credit="Filmed by Zoë Müller", steps=7, lips=1.0, esam=False)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("stepz=1", "no setting"),
        ("steps=1.5", "cannot be"),
        ("lips=-1", "cannot be"),
        ("size=9", "from 128"),
        ("credit=me", "TOML"),
    ],
)
def test_bad_settings_are_explained(change, message):
    with pytest.raises(TalkingError, match=message):
        read_settings(AvatarSettings, None, [change])


def test_another_runs_work_is_not_reused(tmp_path):
    assert (
        work_folder(tmp_path / "me", {"steps": 1}) == work_folder(tmp_path / "me", {"steps": 1}) == tmp_path / "me.work"
    )
    with pytest.raises(TalkingError, match="other footage or settings"):
        work_folder(tmp_path / "me", {"steps": 2})


@pytest.fixture(scope="module")
def footage(tmp_path_factory, spoken):
    """Our own renders: a clip in which the face leaves, one in a labelled folder, and one without sound."""
    folder = tmp_path_factory.mktemp("footage")
    frames = list(read_frames(talking.render_avatar(spoken, folder / "plain.mp4", size=320).path))
    write_video(folder / "mute.mp4", frames, None)
    write_video(folder / "plain.mp4", [*frames[:30], *[frames[0] * 0] * 5, *frames[35:]], Sound(spoken))
    talking.render_avatar(spoken, folder / "happy" / "1.mp4", size=320, emotion="happy", seed=1)
    return folder


TINY = {"size": 128, "most_frames": 16, "style_steps": 0}


def test_an_avatar_trains_from_a_folder_and_says_what_it_found(tmp_path, footage):
    lines = []
    folder = train_avatar([footage], tmp_path / "me", AvatarSettings(steps=14, **TINY), report=lines.append)
    report = " ".join(lines)
    assert all(
        part in report for part in ("mute.mp4: the file has no sound", "Left out 5 frames", "1 happy", "takes about")
    )
    ours, theirs = (stage_look(Look(subject, size=128, emotion="happy")).still() for subject in (folder, Look.subject))
    assert np.abs(ours.astype(int) - theirs).mean() < 20
    assert list((tmp_path / "me.work" / "previews").glob("*.jpg"))


@pytest.mark.slow
@pytest.mark.parametrize(
    "switch",
    [
        "esam",
        "emotion_feature",
        "position_feature",
        "densify",
        "neutral_share",
        "rgb",
        "perceptual",
        "ssim",
        "lips",
        "landmarks",
        "smoothness",
    ],
)
def test_each_ablation_changes_the_avatar(tmp_path, footage, switch, ablated):
    assert not torch.equal(ablated(**{switch: type(getattr(AvatarSettings, switch))(0)}), ablated())


@pytest.fixture(scope="module")
def ablated(tmp_path_factory, footage):
    done = {}

    def picture(**changes):
        if str(changes) not in done:
            settings = AvatarSettings(steps=24, **TINY | {"most_frames": 75}, **changes)
            folder = train_avatar([footage / "happy"], tmp_path_factory.mktemp("ablated") / "me", settings)
            done[str(changes)] = torch.cat(
                [t.flatten().float() for t in load_file(folder / "avatar.safetensors").values()]
            )
        return done[str(changes)]

    return picture


@pytest.mark.slow
def test_a_killed_run_resumes_to_the_same_avatar_and_it_beats_a_still(tmp_path, footage, capsys):
    def start(name):
        code = "import talking.training.loop as loop, talking.cli as cli; loop._CHECKPOINT_SECONDS = 0; cli.main()"
        changes = [f"--set={key}={value}" for key, value in (TINY | {"steps": 400, "most_frames": 60}).items()]
        return subprocess.Popen(
            [sys.executable, "-c", code, "train", "avatar", footage, "-o", tmp_path / name, *changes]
        )

    killed = start("b")
    while not (tmp_path / "b.work" / "checkpoint.safetensors").exists() and killed.poll() is None:
        time.sleep(0.05)
    killed.kill()
    assert killed.wait() == -9 and not (tmp_path / "b" / "avatar.json").exists()
    assert start("b").wait() == start("a").wait() == 0
    a, b = (load_file(tmp_path / name / "avatar.safetensors") for name in "ab")
    assert all(torch.equal(a[name], b[name]) for name in a)
    main(["eval", str(tmp_path / "a"), str(footage / "plain.mp4"), "--json", "-o", str(tmp_path / "sides.mp4")])
    scores = json.loads(capsys.readouterr().out)
    assert scores["psnr_person"] > scores["still_psnr_person"] and scores["lip_correlation"] > 0.7
    assert next(read_frames(tmp_path / "sides.mp4")).shape == (128, 384, 3)


@pytest.mark.slow
def test_the_third_stage_learns_named_styles_and_another_tools_videos(tmp_path, footage, spoken):
    talking.render_avatar(spoken, tmp_path / "Sketch" / "1.mp4", size=320, style="pencil", background="#406080")
    settings = AvatarSettings(steps=12, **TINY | {"style_steps": 60})
    folder = train_avatar([footage], tmp_path / "me", settings, stylised=[tmp_path / "Sketch"])

    def colourfulness(style):
        picture = stage_look(Look(folder, 128, yaw=20, style=style), progress=pytest.fail).still()
        return np.ptp(picture[55:95, 50:85].astype(int), axis=-1).mean()

    assert max(colourfulness("sketch"), colourfulness("pencil")) < colourfulness(None) / 3


@pytest.mark.slow
def test_a_new_style_is_fitted_once_and_brings_its_proportions(tmp_path, monkeypatch):
    face = stage_look(Look("grid-s1", style="mosaic", size=640)).still()
    Image.fromarray(face).resize((540, 640)).save(tmp_path / "narrow.png")
    monkeypatch.setenv("TALKING_CACHE", str(tmp_path / "cache"))
    look, tasks = Look(style=tmp_path / "narrow.png"), []
    staged = stage_look(look, progress=lambda task, *_: tasks.append(task))
    assert "Fitting the style" in tasks and "a face was found" in staged.notes[0]
    assert np.array_equal(stage_look(look, progress=pytest.fail).still(), staged.still())
    assert (staged.shot.avatar.attributes - stage_look(Look()).shot.avatar.attributes)[:, 0].abs().max() > 0.02


@pytest.mark.slow
def test_a_speech_model_trains(tmp_path, footage, spoken):
    main(["train", "speech", str(footage), "-o", str(tmp_path / "ears"), "--set=takes=12", "--set=steps=300"])
    ours, shipped = (
        np.concatenate(list(articulate(Sound(spoken).samples(), 75, folder=f))) for f in (tmp_path / "ears", None)
    )
    assert np.corrcoef(ours[:, 1], shipped[:, 1])[0, 1] > 0.7
    assert (
        np.abs(load_file(tmp_path / "ears" / "template.safetensors")["shape"].numpy() - template().shape)[:, :2].mean()
        < 0.08
    )
