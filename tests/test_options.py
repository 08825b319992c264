import inspect
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import talking
from talking import TalkingError
from talking.cli import main
from talking.media.video import read_frames
from talking.options import AvatarOptions, PortraitOptions, RenderAvatar, RenderPortrait
from talking.portrait.plan import make_plan
from talking.validation import fields_of

PHOTO = Path(__file__).parents[1] / "examples" / "portrait.jpg"
FUNCTIONS = {"avatar": (RenderAvatar, ["in.wav", "out.mp4"]), "portrait": (RenderPortrait, [PHOTO, "in.wav", "o.mp4"])}


@pytest.mark.parametrize("command", FUNCTIONS)
def test_a_wrong_type_in_any_option_is_a_talking_error_that_names_it(command):
    kind, arguments = FUNCTIONS[command]
    for name, field in fields_of(kind).items():
        wrongs = [object(), *["10", True, float("nan"), -1000] * field.is_number, *["false"] * (field.type is bool)]
        for wrong in wrongs if field.keyword_only else ():
            with pytest.raises(TalkingError, match=f"^{name} must be"):
                kind(*arguments, **{name: wrong})
    with pytest.raises(TalkingError, match="unexpected keyword argument 'emotoin'"):
        getattr(talking, f"render_{command}")(*arguments, emotoin="happy")


def test_numpys_numbers_and_lists_are_taken():
    options = RenderAvatar("in.wav", "out.mp4", size=[96, 64], yaw=np.float32(1.5), seed=np.int64(2**62 + 1))
    assert (options.dimensions, options.yaw, options.seed) == ((96, 64), 1.5, 2**62 + 1)


@pytest.mark.parametrize("setting", [{"packages": True}, {"compile": "false"}, {"attention": "flash"}])
def test_hallo2s_settings_are_checked_like_any_other(spoken, setting):
    with pytest.raises(TalkingError, match=f"^{next(iter(setting))} must be"):
        make_plan(PortraitOptions(PHOTO, spoken, hallo2=setting))


@pytest.mark.parametrize("command", FUNCTIONS)
def test_every_option_is_in_the_signature_and_the_help(command, capsys):
    options = fields_of(FUNCTIONS[command][0])
    assert set(inspect.signature(getattr(talking, f"render_{command}")).parameters) == set(options)
    with pytest.raises(SystemExit):
        main([command, "--help"])
    shown = "".join(capsys.readouterr().out.split())
    assert all("".join(field.option.help.split()) in shown for field in options.values())


def test_help_imports_nothing_heavy():
    code = "import sys; sys.modules.update(torch=None, numpy=None, pydantic=None); from talking.cli import main; main()"
    assert b"--liveliness" in subprocess.check_output([sys.executable, "-c", code, "avatar", "--help"])


@pytest.mark.parametrize("engine", ["avatar", "instant"])
def test_liveliness_scales_the_head_in_both_engines(engine, spoken, tmp_path):
    def hair_motion(liveliness):
        if engine == "avatar":
            result = talking.render_avatar(spoken, tmp_path / "out.mp4", size=128, liveliness=liveliness)
        else:
            result = talking.render_portrait(PHOTO, spoken, tmp_path / "out.mp4", engine=engine, liveliness=liveliness)
        frames = np.array(list(read_frames(result.path)), float)
        return frames[:, : frames.shape[1] // 3].std(0).mean()

    assert hair_motion(0) < 0.25 * hair_motion(1)


def test_a_trainer_reports_events_as_json(tmp_path, capsys):
    with pytest.raises(SystemExit):
        main(["train", "avatar", str(tmp_path / "gone.mp4"), "-o", str(tmp_path / "me"), "--events"])
    assert json.loads(capsys.readouterr().out) == {"error": f"{tmp_path / 'gone.mp4'}: no such file."}


def test_options_without_effect_are_pointed_out():
    assert "does nothing" in AvatarOptions(style_weight=0.5).without_effect()[0]
