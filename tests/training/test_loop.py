import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from talking import TalkingError
from talking.avatar.train.settings import AvatarSettings
from talking.commands import read_toml
from talking.files import PRESETS
from talking.portrait.enhancer_training.settings import EnhancerSettings
from talking.portrait.hallo2_training.settings import Hallo2Settings
from talking.progress import silent
from talking.speech_training.settings import SpeechSettings
from talking.training import loop
from talking.training.rows import stored_rows
from talking.training.runs import work_folder
from talking.training.settings import read_settings


class Line(loop.TrainingModule):
    def __init__(self, broken_from=10**9):
        super().__init__()
        self.slope, self.broken_from = torch.nn.Parameter(torch.zeros(())), broken_from

    def forward(self, step, random):
        x = random.normal() + torch.randn(())
        return {"fit": (self.slope * x - 3 * x).square() * (torch.nan if step >= self.broken_from else 1)}

    def make_optimizer(self):
        return torch.optim.Adam(self.parameters(), 0.02)

    def preview(self):
        return np.zeros((8, 8, 3), np.uint8)


@pytest.fixture
def always_saving(monkeypatch):
    monkeypatch.setattr(loop, "_CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(loop, "_CHECKPOINT_SHARE", np.inf)


def test_a_bad_loss_stops_training_and_the_resumed_run_equals_an_unbroken_one(tmp_path, always_saving):
    unbroken, resumed, steps = Line(), Line(), []
    loop.train(unbroken, 250, tmp_path / "a", 0)
    with pytest.raises(TalkingError, match=r"not finite.*keeps step 140"):
        loop.train(Line(broken_from=150), 250, tmp_path / "b", 0)
    loop.train(resumed, 250, tmp_path / "b", 0, lambda _task, done, _total: steps.append(done))
    assert steps[0] == 140 and resumed.slope == unbroken.slope > 2
    logs = EventAccumulator(str(tmp_path / "b" / "logs")).Reload()
    assert [event.step for event in logs.Scalars("fit")] == [*range(20, 250, 20), 250] and logs.Images("preview")


def test_a_bad_last_gradient_does_not_replace_the_checkpoint(tmp_path, always_saving):
    class Kinked(Line):
        def forward(self, step, random):
            return {"fit": (self.slope * (step != 39)).abs().add(step != 39).sqrt()}  # 0, with no finite slope

    with pytest.raises(TalkingError, match="keeps step 20"):
        loop.train(Kinked(), 40, tmp_path, 0)


def test_accumulation_averages_the_gradients_of_several_batches(tmp_path, monkeypatch):
    class Counting(Line):
        calls = 0

        def forward(self, step, random):
            self.calls += 1
            return {"fit": -self.slope * self.calls}

        def make_optimizer(self):
            return torch.optim.SGD(self.parameters(), 1)

    monkeypatch.setenv("ACCELERATE_GRADIENT_ACCUMULATION_STEPS", "4")
    loop.train(module := Counting(), 2, tmp_path, 0)
    assert module.slope == np.mean([1, 2, 3, 4]) + np.mean([5, 6, 7, 8])


def test_a_full_disk_keeps_the_last_checkpoint(tmp_path, always_saving, full_disk):
    def heavy():
        module = Line()
        module.register_buffer("ballast", torch.zeros(100_000))
        return module

    unbroken, resumed = heavy(), heavy()
    loop.train(unbroken, 60, tmp_path / "a", 0)
    loop.train(heavy(), 20, tmp_path / "b", 0)
    with full_disk(100_000), pytest.raises(TalkingError, match=r"checkpoint.safetensors: cannot be written"):
        loop.train(heavy(), 60, tmp_path / "b", 0)
    steps = []
    loop.train(resumed, 60, tmp_path / "b", 0, lambda _task, done, _total: steps.append(done))
    assert steps[0] == 20 and resumed.slope == unbroken.slope


def test_prepared_rows_carry_on_after_the_last_whole_one(tmp_path, full_disk):
    rows, asked = np.random.default_rng(0).random((9, 3000)), []

    def store():
        def make(first):
            asked.append(first)
            return rows[first:]

        return stored_rows(tmp_path / "a.rows", np.dtype((float, 3000)), 9, make, "", silent)

    with full_disk(100_000), pytest.raises(TalkingError, match=r"a.rows: cannot be written"):
        store()
    assert np.array_equal(store(), rows) and np.array_equal(store(), rows) and asked == [0, 4]


@pytest.mark.parametrize("preset", sorted(path.stem for path in PRESETS.glob("*.toml") if path.stem != "prompts"))
def test_each_preset_is_valid_and_the_papers_are_the_defaults(preset):
    kinds = {"hallo2": Hallo2Settings, "enhancer": EnhancerSettings, "speech": SpeechSettings}
    kind = kinds.get(preset.split("-")[0], AvatarSettings)
    assert (read_settings(kind, preset) == kind()) == preset.endswith("-paper")


def test_a_change_to_a_table_keeps_its_other_keys():
    network = read_settings(Hallo2Settings, "hallo2-tiny", {"network": {"size": 128}}).network
    assert (network["size"], network["clip_frames"]) == (128, 8)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_settings_as_editors_save_them(tmp_path, encoding):
    (tmp_path / "s.toml").write_bytes('credit = "Filmed by Zoë Müller"\r\nsteps = 5\r\nlips = 1\r\n'.encode(encoding))
    settings = read_settings(AvatarSettings, tmp_path / "s.toml", {"steps": 7, "esam": False})
    assert settings == AvatarSettings(credit="Filmed by Zoë Müller", steps=7, lips=1.0, esam=False)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("stepz=1", "no setting"),
        ("steps=1.5", "steps must be a whole number from 1"),
        ("lips=-1", "lips must be a number of 0 or more"),
        ("size=9", "from 128"),
        ("credit=me", "TOML"),
    ],
)
def test_bad_settings_are_explained(change, message):
    with pytest.raises(TalkingError, match=message):
        read_settings(AvatarSettings, None, read_toml(change, "--set"))


def test_another_runs_work_is_not_reused(tmp_path):
    work_folder(tmp_path / "me", {"steps": 3})  # it saved nothing
    loop.train(Line(), 1, work_folder(tmp_path / "me", {"steps": 1}), 0)
    assert work_folder(tmp_path / "me", {"steps": 1}) == tmp_path / "me.work"
    with pytest.raises(TalkingError, match=r"other footage or settings \(steps\)"):
        work_folder(tmp_path / "me", {"steps": 2})
