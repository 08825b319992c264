"""What users of similar tools report, through every engine and interface."""

import av
import numpy as np
import pytest
from PIL import Image

from talking import TalkingError
from talking.footage.sync import correlation
from talking.media.audio import Sound
from talking.media.video import read_frames
from talking.speech_training import sounds
from tests.field.makers import face, greys, halved, pointers, sound_file, video_file

pytestmark = pytest.mark.slow
each_engine_once = pytest.mark.parametrize("door", ["api-avatar", "cli-instant", "api-hallo2"], indirect=True)


def frames(video):
    return np.array(list(read_frames(video)), int)


@pytest.fixture(scope="module")
def word(said):
    return said[3200:12_800]


@pytest.fixture(scope="module")
def blip(tmp_path_factory, word):
    return sound_file(tmp_path_factory.mktemp("blip") / "blip.wav", word[:640])


@pytest.fixture(scope="module")
def recordings(tmp_path_factory, word):
    """The clean one, silence, music alone, and then the clean one in other forms."""
    folder, random = tmp_path_factory.mktemp("recordings"), np.random.default_rng(10**6)
    noise, music = (make(len(word), random) for make in (sounds.noise, sounds.music))
    noise, music = (part * sounds.level(word) / sounds.level(part) / 10**0.5 for part in (noise, music))
    return [
        sound_file(folder / "clean.wav", word),
        sound_file(folder / "silence.wav", 0 * word),
        sound_file(folder / "band.wav", music),
        sound_file(folder / "clipped.wav", (8 * word).clip(-1, 1), "pcm_u8", 8000),
        sound_file(folder / "quiet.wav", word / 300, "pcm_s24le", 96_000, gains=(0, 1)),
        sound_file(folder / "film.wav", word, "pcm_f32le", 48_000, gains=(0, 0, 1, 0, 0, 0)),
        sound_file(folder / '-it\'s "100%": é 1.mp3', word, "libmp3lame", 44_100, gains=(1, -1), cover=True),
        sound_file(folder / "noise.m4a", word + noise, "aac", 44_100).rename(folder / "noise.mp3"),
        sound_file(folder / "music.flac", word + music, "flac", 22_050),
        sound_file(folder / "message.ogg", word, "libopus", 48_000),
        sound_file(folder / "browser.webm", word, "libopus", 48_000, live="1"),
        video_file(folder / "longer picture.mov", greys(50), samples=word),
    ]


def test_any_recording_gives_the_same_lips_for_as_long_as_it_lasts(door, recordings):
    def moves(recording):
        video = door.render(recording)[0]
        seen, heard = frames(video), Sound(video)
        assert len(seen) in (15, 16) and heard.seconds == pytest.approx(0.6, abs=0.05), recording
        assert heard.rate >= 44_100 and heard.channels == min(2, Sound(recording).channels), recording
        return seen[:15].ravel()

    clean, silent = map(moves, recordings[:2])
    for recording in door.share(recordings[2:]):
        change = moves(recording) - silent
        if door.engine == "hallo2" and recording.stem in ("band", "clipped", "noise", "music", "longer picture"):
            continue  # only trained weights could hear through these
        if recording.stem == "band":
            assert change.std() < 0.6 * (clean - silent).std()
        else:
            assert correlation(change, clean - silent) > 0.75, recording


def test_the_video_moves_to_the_end_of_the_last_word(door, tmp_path, word):
    ((seconds, count),) = door.share([(0.2, 5), (9.56, 239)])
    samples = np.r_[np.zeros(160_000), word][-round(16_000 * seconds) :]
    video = door.render(sound_file(tmp_path / "a.wav", samples))[0]
    seen = frames(video)
    assert len(seen) == count and abs(seen[-1] - seen[-3]).max() > 5
    assert correlation(Sound(video).read()[: len(samples)], samples) > 0.98


@each_engine_once
def test_the_sound_keeps_what_is_above_speech(door, tmp_path):
    with av.open(tmp_path / "high.wav", "w") as file:
        frame = av.AudioFrame.from_ndarray(np.sin(np.arange(9600, dtype="f4") * np.pi / 2)[None] / 2, "fltp", "mono")
        frame.rate = 48_000
        file.mux(file.add_stream("pcm_s16le", 48_000, layout="mono").encode(frame))
    kept = next(Sound(door.render(tmp_path / "high.wav")[0]).resampled(48_000, "mono", 9600))[0]
    assert abs(np.fft.rfft(kept))[2400] > 0.9 * 2400  # 12 kHz


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    """Each file, and what a viewer shows."""
    folder, exif = tmp_path_factory.mktemp("pictures"), Image.Exif()
    odd, exif[0x0112] = face().crop((10, 0, 151, 160)), 6
    grey, clear = odd.convert("L"), odd.convert("RGBA")
    clear.paste((255, 0, 0, 0), (0, 0, 141, 8))
    forms = {
        '-it\'s "100%": é 1.webp': (odd, odd),
        "mislabelled.jpg": (odd, odd),
        "phone.heic": (odd, odd),
        "print.jpg": (odd.convert("CMYK"), odd),
        "turned.jpg": (odd.transpose(Image.Transpose.ROTATE_90), odd),
        "palette.gif": (odd.quantize(), odd),
        "deep grey.png": (Image.fromarray(np.array(grey).astype(np.uint16) * 257), grey),
        "clear.png": (clear, Image.alpha_composite(Image.new("RGBA", odd.size, "white"), clear)),
    }
    for name, (stored, _) in forms.items():
        stored.save(
            folder / name,
            "WEBP" if "mislabelled" in name else None,
            quality=95,
            **({"exif": exif} if "turned" in name else {}),
        )
    return {folder / name: shown.convert("RGB") for name, (_, shown) in forms.items()}


def test_what_a_viewer_shows_is_what_moves(door, pictures, blip):
    for path in door.share(pictures):
        video, notes = door.render(blip, path)
        if door.engine == "avatar":
            assert f"{path.suffix} shows a neutral face" in notes
            continue
        seen, rows = frames(video), 160 if door.engine == "instant" else 3  # seeded weights leave only the edge
        assert seen.shape == (1, 160, 142, 3), path
        assert abs(seen[0, :rows, :141] - np.array(pictures[path])[:rows]).mean() < 8, path


@each_engine_once
def test_24_megapixels_keep_their_aspect(door, blip, tmp_path):
    large = Image.new("RGB", (6000, 4000), "teal")
    large.paste(face(1000), (4000, 2000))
    large.save(tmp_path / "large.jpg")
    seen = frames(door.render(blip, tmp_path / "large.jpg")[0])
    assert seen.shape[1:3] == ((64, 64) if door.engine == "avatar" else (1280, 1920))


@each_engine_once
def test_of_two_small_faces_the_larger_moves_and_the_user_is_told(door, recordings, tmp_path):
    pair = Image.new("RGB", (640, 300), "teal")
    pair.paste(face(110), (40, 100))
    pair.paste(face(150), (440, 80))
    pair.save(tmp_path / "pair.png")
    video, notes = door.render(recordings[0], tmp_path / "pair.png")
    assert "pair.png has 2 faces; the largest was used" in notes
    if door.engine != "avatar":
        motion = frames(video).std(0)
        assert motion[:, 320:].mean() > 5 * motion[:, :320].mean()


@each_engine_once
def test_a_painting_moves_and_a_profile_is_refused(door, shared, blip, tmp_path):
    for name in ("mona_lisa.jpg", "whistlers_mother.jpg"):
        with Image.open(shared / "stills/portraits" / name) as image:
            image.thumbnail((400, 400) if "mona" in name else (1200, 1200))
            image.save(tmp_path / name)
    assert len(frames(door.render(blip, tmp_path / "mona_lisa.jpg")[0])) == 1
    with pytest.raises(TalkingError, match=r"whistlers_mother\.jpg: .*profile"):
        door.render(blip, tmp_path / "whistlers_mother.jpg")


def test_a_bad_file_gets_one_message_with_its_name_and_the_cause(door, tmp_path, said, blip, photo):
    for name in ("empty.wav", "empty.png"):
        (tmp_path / name).touch()
    for name in ("text.mp3", "text.jpg"):
        (tmp_path / name).write_text("not what it says " * 500)
    (tmp_path / "picture.wav").write_bytes(photo.read_bytes())
    halved(sound_file(tmp_path / "cut.wav", said))
    halved(sound_file(tmp_path / "cut.mp3", said, "libmp3lame", 44_100))
    video_file(tmp_path / "mute.mp4", greys(3))
    face().save(tmp_path / "cut.jpg")
    halved(tmp_path / "cut.jpg")
    face().save(tmp_path / "other.png", "PCX")
    Image.new("RGB", (300, 200), "teal").save(tmp_path / "wall.png")
    causes = dict.fromkeys(["text.mp3", "picture.wav", "text.jpg", "other.png", "cut.jpg"], "cannot be read")
    causes |= dict.fromkeys(["cut.wav", "cut.mp3"], "cut off") | dict.fromkeys(["empty.wav", "empty.png"], "empty")
    causes |= {"mute.mp4": "no sound", "wall.png": "no face"}
    causes |= dict.fromkeys(["gone.wav", "gone.png"] if door.way == "cli" else [], "no such file")
    for name, cause in door.share(causes.items()):
        with pytest.raises(TalkingError, match=f"{name}: .*{cause}"):
            door.render(*((blip, tmp_path / name) if name.endswith(("png", "jpg")) else [tmp_path / name]))


@pytest.mark.parametrize("door", ["api-avatar", "api-instant"], indirect=True)
def test_the_app_follows_no_playlist_or_script(door, tmp_path, secret, spoken):
    url, asked = secret
    for path in door.share(pointers(tmp_path, url)):
        for arguments in ([path], [spoken, path]):
            with pytest.raises(TalkingError, match="cannot be read"):
                door.render(*arguments)
    assert not asked
