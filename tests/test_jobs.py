import json

import pytest

from talking.errors import TalkingError
from talking.jobs import Job, TimeBudget


def start(folder, recipe=None, fill=lambda draft: (draft / "input").write_text("kept")):
    return Job.start(folder, recipe or {"seed": 1}, 100, 48, fill)


def test_segments_cover_the_frames_and_play_up_to_the_first_gap(tmp_path):
    job = start(tmp_path / "new" / "job")
    assert [frame for index in job.pending() for frame in job.span(index)] == list(range(100))
    job.segment(0).touch()
    job.segment(2).touch()
    job.segment(1).with_name(".draft-1.mp4").touch()
    again = start(job.folder, fill=pytest.fail)
    assert (again.pending(), again.playable()) == ([1], [job.segment(0)])
    assert (job.folder / "input").read_text() == "kept"


def test_a_failed_start_leaves_nothing(tmp_path):
    with pytest.raises(ZeroDivisionError):
        start(tmp_path / "job", fill=lambda _: 1 / 0)
    assert not list(tmp_path.iterdir())


def test_an_empty_folder_is_filled_and_never_replaced(tmp_path):
    (tmp_path / "lost+found").mkdir()  # as on a new disk, whose mount point cannot be renamed over
    before = tmp_path.stat().st_ino
    with pytest.raises(ZeroDivisionError):
        start(tmp_path, fill=lambda _: 1 / 0)
    assert start(tmp_path).pending() == [0, 1, 2]
    assert (tmp_path.stat().st_ino, (tmp_path / "input").read_text()) == (before, "kept")


def test_a_start_in_an_empty_folder_outlasts_a_kill_at_any_point(tmp_path, kill_at_write):
    code = """
import sys, tempfile
from pathlib import Path
from talking.jobs import Job
folder = Path(tempfile.mkdtemp(dir=sys.argv[1]))
Job.start(folder, {"seed": 1}, 100, 48, lambda draft: [(draft / name).write_text("kept") for name in ("input", "z")])
"""
    assert 10 < kill_at_write(range(1, 200), tmp_path, code, tmp_path) < 199
    for folder in tmp_path.iterdir():
        start(folder, fill=lambda draft: [(draft / name).write_text("kept") for name in ("input", "z")])
        assert [(folder / name).read_text() for name in ("input", "z")] == ["kept", "kept"]


def test_other_folders_recipes_and_versions_are_refused(tmp_path):
    job = start(tmp_path / "job")
    for wrong in (tmp_path, job.folder / "input"):
        with pytest.raises(TalkingError, match="not a job's folder"):
            start(wrong)
    with pytest.raises(TalkingError, match="different seed"):
        start(job.folder, {"seed": 2})
    (job.folder / "job.json").write_text(json.dumps({"version": 2}))
    with pytest.raises(TalkingError, match="version 2"):
        Job(job.folder)


def test_a_task_has_one_owner_at_a_time(tmp_path):
    job = start(tmp_path)
    with job.claim("a") as first, job.claim("a") as second, job.claim("b") as other:
        assert (first, second, other) == (True, False, True)
    with job.claim("a") as later:
        assert later


@pytest.mark.parametrize(("seconds", "pieces"), [(0, 1), (19, 1), (35, 3), (None, 9)])
def test_an_allowance_stops_before_a_piece_that_would_overrun(seconds, pieces):
    now = 0
    budget = TimeBudget(seconds, lambda: now)
    while budget.allows("clip") and now < 90:
        with budget.spending("clip"):
            now += 10
    assert now == 10 * pieces
