"""Each tab in Chromium, from its inputs to a video that plays."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from gradio_client import handle_file
from playwright.sync_api import expect

from talking import render_avatar
from talking.media.audio import Sound
from talking.media.video import read_frames

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def app(browser, start_app, tiny_hallo2):
    return start_app("--checkpoint", tiny_hallo2)


@pytest.fixture
def page(browser, app):
    """Every test also checks that no script fails, and that the page asks nobody else for anything."""
    page, faults = browser.new_page(viewport={"width": 1280, "height": 900}), []
    page.set_default_timeout(180_000)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda r: r.url.startswith((app.url, "data:", "blob:")) or faults.append(r.url))
    page.goto(app.url)
    expect(page.locator("#avatar-screen img")).to_be_visible()
    yield page
    page.close()
    assert faults == []


def upload(page, box, path):
    page.locator(f"#{box} input[type=file]").set_input_files(path)
    expect(page.locator(f"#{box}").get_by_label(re.compile("^(Clear|Remove Image)$")).first).to_be_visible()


def press(page, name):
    page.get_by_role("button", name=name).filter(visible=True).click()


def wait_until_it_plays(page, tab):
    video = page.locator(f"#{tab}-screen video")
    expect(video).to_be_visible()
    page.wait_for_function("video => video.currentTime > 0 && video.videoWidth", arg=video.element_handle(), polling=30)
    return video


def download(page, tab):
    with page.expect_download() as event:
        page.locator(f"#{tab}-screen .download").click()
    return event.value.path()


def changes_the_preview(page, action):
    still = page.locator("#avatar-screen img")
    before = still.get_attribute("src")
    action()
    page.wait_for_function("([still, before]) => still.src !== before", arg=[still.element_handle(), before])


def pick(page, field, name):
    page.locator(f"#pick-{field} input[value='{name}']").click()


def choose_size(page, size):
    press(page, "Size and background")
    page.get_by_label("Size", exact=True).fill(size)
    page.get_by_label("Size", exact=True).press("Enter")


def test_the_preview_follows_each_control_and_the_download_is_that_look(page, speech, photo, tmp_path):
    press(page, "Make the video")
    expect(page.locator("#avatar-screen .problem")).to_contain_text("Add some speech first")
    press(page, "Blend or soften the emotion")
    pick(page, "emotion", "own")
    for action in (
        lambda: pick(page, "emotion_b", "angry"),  # which also moves the weight off 1
        lambda: pick(page, "emotion", "happy"),
        lambda: page.get_by_label("number input for Turn").fill("20"),
        lambda: page.get_by_label("number input for Tilt").fill("-8"),
        lambda: choose_size(page, "160x128"),
        lambda: page.get_by_label("Picture", exact=True).last.check() or upload(page, "background-file", photo),
    ):
        changes_the_preview(page, action)
    upload(page, "avatar-speech", audio := speech(1))
    press(page, "Make the video")
    wait_until_it_plays(page, "avatar")
    look = {"emotion": "happy", "emotion_b": "angry", "emotion_weight": 0.5, "yaw": 20, "pitch": -8}
    direct = render_avatar(audio, tmp_path / "direct.mp4", size="160x128", background=photo, device="cpu", **look)
    ours, theirs = (np.array(list(read_frames(path)), int) for path in (download(page, "avatar"), direct.path))
    assert np.abs(ours - theirs).mean() < 0.5


def test_a_style_picture_is_fitted_in_view_and_then_spoken_in(page):
    press(page, "A style from a picture")
    expect(page.locator("#avatar-screen .task")).to_contain_text(re.compile("style", re.IGNORECASE))
    expect(page.locator("#avatar-screen .download")).to_be_visible(timeout=600_000)
    wait_until_it_plays(page, "avatar")
    press(page, "Preview")
    expect(page.locator("#avatar-screen .notes")).to_contain_text("Style style.jpg")


def test_a_long_video_plays_while_it_renders_and_can_be_stopped(page, speech):
    upload(page, "avatar-speech", speech(300))
    press(page, "Make the video")
    assert wait_until_it_plays(page, "avatar").get_attribute("src").startswith("blob:")
    expect(page.locator("#avatar-screen .task")).to_contain_text("Rendering")
    press(page, "Stop")
    expect(page.locator("#avatar-screen .notes")).to_have_text("Stopped.")


def test_a_recording_becomes_a_transparent_video(page):
    speech = page.locator("#avatar-speech")
    speech.get_by_label("Record audio").click()
    speech.get_by_role("button", name="Record", exact=True).click()
    page.wait_for_timeout(1500)
    speech.get_by_role("button", name="Stop", exact=True).filter(visible=True).click()
    expect(speech.get_by_label("Play", exact=True)).to_be_visible()
    choose_size(page, "96")
    page.get_by_label("Transparent").check()
    press(page, "Make the video")
    wait_until_it_plays(page, "avatar")
    expect(page.locator("#avatar-screen .download")).to_contain_text("avatar.mov")
    assert Sound(download(page, "avatar")).seconds > 0.5


def test_an_example_works_in_one_click_on_a_phone(page):
    page.set_viewport_size({"width": 390, "height": 844})
    press(page, "A face from a photo")
    wait_until_it_plays(page, "avatar")
    expect(page.locator("#avatar-screen .notes")).to_contain_text("emotion.jpg shows")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_the_3d_view_offers_the_ply(page):
    page.get_by_role("tab", name="3D").click()
    expect(page.locator("#avatar-head canvas")).to_be_visible()
    with page.expect_download() as event:
        page.get_by_text("Download the PLY").click()
    assert event.value.path().read_bytes().startswith(b"ply\n")


def fill_portrait(page, photo, audio):
    page.get_by_role("tab", name="Portrait").click()
    upload(page, "portrait-image", photo)
    upload(page, "portrait-speech", audio)
    page.get_by_label("the person pictured has agreed").check()


def test_a_portrait_shows_its_plan_asks_for_consent_and_plays(page, photo, speech, tmp_path):
    problem, notes = page.locator("#portrait-screen .problem"), page.locator("#portrait-screen .notes")
    (broken := tmp_path / "broken.png").write_text("no picture")
    fill_portrait(page, broken, speech(0.2))
    expect(problem).to_contain_text("broken.png: cannot be read as a picture")
    page.get_by_label("Remove Image").click()
    upload(page, "portrait-image", photo)
    expect(notes).to_contain_text("Instant engine: about")
    press(page, "Make the video")
    expect(problem).to_contain_text("Please confirm")

    page.get_by_label("Expression").fill("smiling, <b>wearing a hat</b>")
    page.get_by_label("the person pictured has agreed").check()
    expect(notes).to_contain_text(re.compile("happy.*<b>wearing a hat</b>"))
    page.get_by_label("4K").check()
    expect(notes).to_contain_text("enlarged")
    press(page, "Make the video")
    assert wait_until_it_plays(page, "portrait").evaluate("video => video.videoHeight") <= 1280
    assert max(next(read_frames(download(page, "portrait"))).shape) == 3840


def test_a_hallo2_job_shows_its_video_so_far_and_resumes_after_a_stop_and_a_reload(page, photo, speech):
    fill_portrait(page, photo, speech(28))  # long enough to be still running when a busy browser starts to play it
    page.get_by_label("Hallo2", exact=True).check()
    press(page, "Steps, voice track and seed")
    page.get_by_label("Hallo2's steps").fill("4")
    press(page, "Make the video")
    wait_until_it_plays(page, "portrait")
    press(page, "Stop")
    expect(page.locator("#portrait-screen .notes")).to_contain_text("The job token resumes it")
    page.reload()
    page.get_by_role("tab", name="Portrait").click()
    expect(page.locator("#job-token input")).to_have_value(re.compile("^[0-9a-f]{32}$"))
    page.get_by_role("button", name="Resume", exact=True).click()
    expect(page.locator("#portrait-screen .notes")).to_have_text("Made by the hallo2 engine.")
    assert sum(1 for _ in read_frames(download(page, "portrait"))) == 700


def test_a_trained_avatar_joins_the_gallery_and_speaks(page, app, speech, tmp_path):
    clip = render_avatar(speech(2), tmp_path / "me.mp4", size=256, device="cpu").path
    page.get_by_role("tab", name="New avatar").click()
    upload(page, "footage", clip)
    page.get_by_label("Name").fill("../My <Twin>")
    press(page, "Length, size and credit")
    page.get_by_label("Training steps").fill("20")
    page.get_by_label("128").check()
    page.get_by_label("Learn the named styles now").uncheck()
    press(page, "Train the avatar")
    expect(page.locator("#training-screen .problem")).to_contain_text("Please confirm")
    page.get_by_label("the person filmed has agreed").check()
    press(page, "Train the avatar")
    expect(page.locator("#training-screen .notes")).to_contain_text("Finished: my-twin", timeout=600_000)
    expect(page.locator("#training-screen img")).to_be_visible()
    assert [path.name for path in (app.folder / "avatars").iterdir()] == ["my-twin"]

    page.get_by_role("tab", name="Avatar", exact=True).click()
    expect(page.locator("#pick-subject input[value='my-twin']")).to_be_checked()
    upload(page, "avatar-speech", speech(0.6))
    press(page, "Make the video")
    wait_until_it_plays(page, "avatar")


def test_eight_clients_get_their_own_videos_in_bounded_memory_while_the_page_responds(page, app, speech):
    server, clients = psutil.Process(app.pid), [app.client() for _ in range(8)]

    def order(number):
        audio, red = handle_file(speech(1.2 + 0.04 * number)), 30 * number
        video, _ = clients[number].predict(audio, size="256", background=f"rgb({red}, 0, 90)", api_name="/avatar")
        frames = list(read_frames(video))
        return len(frames), round(frames[0][2, 2, 0] / 30)

    before = peak = server.memory_info().rss
    with ThreadPoolExecutor(8) as pool:
        orders, previews = [pool.submit(order, number) for number in range(8)], 0
        while not all(each.done() for each in orders):
            changes_the_preview(page, lambda n=previews: pick(page, "emotion", ("happy", "sad")[n % 2]))
            peak, previews = max(peak, server.memory_info().rss), previews + 1
    assert [each.result() for each in orders] == [(30 + number, number) for number in range(8)]
    assert previews > 1  # so at least one came while the videos were being made
    assert peak - before < 700e6
