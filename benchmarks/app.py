"""How quick the app feels, in Chromium. Needs chromium on PATH.

python benchmarks/app.py [SCREENSHOT.jpg]
"""

import shutil
import sys
import tempfile
import time
from statistics import median

from common import running_app, speech_file
from playwright.sync_api import sync_playwright

# Timed inside the page, so that Playwright's own round trips do not count.
UNTIL = """([control, part, event]) => new Promise((done) => {
    const start = performance.now();
    part.addEventListener(event, () => done(performance.now() - start), { once: true });
    control.click();
})"""
OFFLINE = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]


def milliseconds(page, control, part, event):
    handles = [page.locator(selector).element_handle() for selector in (control, f"#avatar-screen {part}")]
    return page.evaluate(UNTIL, [*handles, event])


def in_the_page(page, folder):
    page.wait_for_timeout(4000)  # as a visitor would look around
    delays = []
    for emotion in ("calm", "sad", "angry", "surprised", "happy") * 3:
        delays.append(milliseconds(page, f"#pick-emotion input[value={emotion}]", "img", "load"))
        page.wait_for_timeout(300)
    print(f"Click to a new still preview: median {median(delays):.0f} ms, slowest {max(delays):.0f} ms")
    page.locator("#avatar-speech input[type=file]").set_input_files(speech_file(folder, 30))
    page.locator("#avatar-speech").get_by_label("Play", exact=True).wait_for()
    for turn in ("first", "second"):
        page.wait_for_timeout(1000)
        seconds = milliseconds(page, "#avatar-make", "video", "playing") / 1000
        print(f"Click to a playing video, for 30 s of speech at 512 px, {turn} time: {seconds:.1f} s")
        page.locator("#avatar-screen .stop").click()


def screenshot(page, url, path):
    page.goto(url)
    page.get_by_role("button", name="Happy").click()
    page.locator("#avatar-screen .download").wait_for()
    page.locator("#avatar-screen video").evaluate(
        "video => { video.pause(); setTimeout(() => video.currentTime = 1, 500) }"
    )
    page.wait_for_timeout(2500)
    page.screenshot(path=path, quality=85)


def main():
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        page = browser.new_page(viewport={"width": 1280, "height": 1000})
        page.set_default_timeout(120_000)
        start = time.perf_counter()
        with running_app(folder) as url:
            print(f"`python app.py` to a server that answers: {time.perf_counter() - start:.1f} s")
            page.goto(url)
            for what, selector in (("the page's controls", "#avatar-make"), ("the first still", "#avatar-screen img")):
                page.locator(selector).wait_for()
                print(f"`python app.py` to {what}: {time.perf_counter() - start:.1f} s")
            in_the_page(page, folder)
            if sys.argv[1:]:
                screenshot(page, url, sys.argv[1])
            browser.close()


if __name__ == "__main__":
    main()
