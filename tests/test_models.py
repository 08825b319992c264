import huggingface_hub
import pytest

from talking import TalkingError, models


@pytest.fixture
def offline(monkeypatch):
    def refuse(*_arguments, **_keywords):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", refuse)
    monkeypatch.setattr(models.subprocess, "run", refuse)


@pytest.mark.parametrize("name", ["whisper", "face-tracker"])
def test_a_warm_cache_needs_no_network(request, name):
    folder = models.locate(name)
    request.getfixturevalue("offline")
    assert models.locate(name) == folder


def test_a_missing_model_says_what_to_do_and_doing_it_works(offline, monkeypatch, tmp_path):
    monkeypatch.setenv("TALKING_CACHE", str(tmp_path / "empty"))
    with pytest.raises(TalkingError, match=r"'face-tracker'.*talking models --fetch face-tracker.*TALKING_MODELS"):
        models.locate("face-tracker")
    for file in models.MODELS["face-tracker"].files:
        (tmp_path / "face-tracker" / file).parent.mkdir(parents=True)
        (tmp_path / "face-tracker" / file).touch()
    monkeypatch.setenv("TALKING_MODELS", str(tmp_path))
    assert models.locate("face-tracker") == tmp_path / "face-tracker"


def test_an_absent_device_is_named():
    with pytest.raises(TalkingError, match="cuda:99"):
        models.choose_device("cuda:99")
