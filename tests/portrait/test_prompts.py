import tomllib
from pathlib import Path

import pytest

from talking.errors import TalkingError
from talking.files import PRESETS
from talking.portrait.prompts import Reading, understand

HELD_OUT = tomllib.loads((Path(__file__).parent / "held_out_prompts.toml").read_text("utf-8"))["prompts"]


def labels(prompt):
    try:
        reading = understand(prompt)
    except TalkingError:
        return "refused", "", ""
    return reading.emotion, reading.degree, reading.motion


def test_held_out_prompts_are_read_right_in_every_label():
    taught = tomllib.loads((PRESETS / "prompts.toml").read_text("utf-8"))
    assert not {row[0] for row in HELD_OUT} & {
        text for kind in taught.values() for texts in kind.values() for text in texts
    }
    read = [(text, wanted, labels(text)) for text, *wanted in HELD_OUT]
    wrong = [(text, got) for text, wanted, got in read if any(a and a != b for a, b in zip(wanted, got, strict=True))]
    print(f"\n{len(HELD_OUT) - len(wrong)} of {len(HELD_OUT)} held-out prompts are right. Wrong: {wrong}")
    assert len(HELD_OUT) >= 60
    assert len(wrong) <= 0.15 * len(HELD_OUT)


@pytest.mark.parametrize(
    ("prompt", "wanted"),
    [
        ("smiling warmly", ("happy", "plain", "usual")),
        ("slightly worried", ("fearful", "slight", "usual")),
        ("FURIOUS!", ("angry", "strong", "usual")),
        ("calm, hardly moving", ("calm", "plain", "less")),
        ("not happy", ("sad", "slight", "usual")),
        ("smile without moving the head", ("happy", "plain", "less")),
        ("nodding happily", ("happy", "plain", "more")),
    ],
)
def test_expression_strength_and_motion(prompt, wanted):
    assert labels(prompt) == wanted


@pytest.mark.parametrize("prompt", ["wearing a hat", "very", "...", "\N{GRINNING FACE}", "happy " * 100])
def test_anything_else_is_refused(prompt):
    with pytest.raises(TalkingError, match="The prompt"):
        understand(prompt)


def test_the_user_is_told_what_was_understood_and_what_was_left_out():
    said = str(understand("smiling and surprised, wearing a hat"))
    assert all(part in said for part in ("happy at", "surprised at", "head motion", "'wearing a hat'"))


def test_an_empty_prompt_changes_nothing():
    assert understand(" ") == understand(None) == Reading()
