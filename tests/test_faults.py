"""Kills and full disks. Hallo2's are in hallo2/test_faults.py."""

import itertools
import os

import numpy as np
import pytest
from safetensors.numpy import save_file

from talking.errors import TalkingError
from talking.files import output_file, replacing


def names(folder):
    return sorted(path.name for path in folder.iterdir())


FILES = """
import sys
from pathlib import Path
from talking.files import discard, replacing
folder = Path(sys.argv[1])
with replacing(folder / "file") as draft:
    draft.write_text("new")
if not (folder / "work").exists():
    with replacing(folder / "work") as draft:
        draft.mkdir()
        (draft / "a").touch(), (draft / "b").touch()
discard(folder / "work")
"""


def test_a_kill_at_any_write_leaves_things_whole_and_the_next_run_clears_up(kill_at_write, tmp_path):
    seen = set()
    for count in itertools.count(1):
        (folder := tmp_path / str(count)).mkdir()
        (folder / "file").write_text("old")
        if not kill_at_write(count, folder, FILES, folder):
            break
        seen.add(((folder / "file").read_text(), (folder / "work").exists() and "".join(names(folder / "work"))))
        output_file(folder / "next")
        assert set(names(folder)) <= {"file", "work"}
    assert seen == {("old", False), ("new", False), ("new", "ab")}


def test_a_live_draft_is_left_alone(kill_at_write, tmp_path):
    with replacing(tmp_path / "mine") as draft:
        draft.write_text("kept")
        assert not kill_at_write(0, tmp_path, FILES, tmp_path)
        output_file(tmp_path / "in this process")
    assert (tmp_path / "mine").read_text() == "kept"
    assert names(tmp_path) == ["file", "mine"]


def test_every_file_is_on_the_disk_before_it_has_its_name(tmp_path, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda file: synced.append((file.read(), (tmp_path / "work").exists())))
    with replacing(tmp_path / "work") as draft:
        (draft / "inner").mkdir(parents=True)
        (draft / "a").write_text("a")
        (draft / "inner" / "b").write_text("b")
    assert sorted(synced) == [(b"a", False), (b"b", False)]


@pytest.mark.parametrize(
    "write", [lambda path: path.write_bytes(bytes(9000)), lambda path: save_file({"a": np.zeros(9000)}, path)]
)
def test_a_failed_write_names_the_file_and_the_cause(full_disk, tmp_path, write):
    (path := tmp_path / "kept").write_text("old")
    with pytest.raises(TalkingError) as caught, full_disk(5000), replacing(path) as draft:
        write(draft)
    assert str(caught.value) == f"{path}: cannot be written (File too large)."
    assert (names(tmp_path), path.read_text()) == (["kept"], "old")
