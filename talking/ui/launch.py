"""The app's command line."""

import argparse
import os
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from platformdirs import user_data_path

from talking.commands import add_options
from talking.errors import TalkingError
from talking.options import EngineOptions
from talking.ui.host import Host
from talking.ui.workspace import keep_swept, served_folder

_LOOPBACK = ("127.0.0.1", "localhost", "::1", "[::1]")


def read_options(arguments: Sequence[str] | None, environment: Mapping[str, str]) -> tuple[argparse.Namespace, Host]:
    on_space = "SPACE_ID" in environment
    parser = argparse.ArgumentParser(description="Talking's web app.")
    add = parser.add_argument
    add("--host", default="0.0.0.0" if on_space else "127.0.0.1", help="the address to listen on (%(default)s)")
    add("--port", type=int, help="default: the first free one from 7860")
    add("--share", action="store_true", help="also get a public link from Gradio")
    add("--trusted", action="store_true", help="on another address, still offer training and your own avatars")
    own = environment.get("TALKING_AVATARS") or user_data_path("talking") / "avatars"
    add("--avatars", type=Path, default=own, metavar="DIR", help="where your own avatars are kept (%(default)s)")
    add_options(parser, EngineOptions, ["device", "checkpoint", "adapter"])
    parser.set_defaults(device=None, checkpoint=None, adapter=None)
    options = parser.parse_args(arguments)
    public = on_space or options.share
    if public and options.trusted:
        parser.error("--trusted cannot be used on a Space or with --share")
    trusted = not public and (options.trusted or options.host in _LOOPBACK)
    zero_gpu = environment.get("SPACES_ZERO_GPU", "").lower() in ("1", "t", "true")
    avatars = options.avatars.resolve() if trusted else None
    return options, Host(avatars, zero_gpu, options.device, options.checkpoint, options.adapter)


def _warm_up(host: Host) -> None:
    """Load the speech model, which every video needs, while the visitor is still choosing."""
    from talking.models import choose_device
    from talking.speech.model import articulate

    with suppress(TalkingError):  # the first video will say what is wrong
        next(articulate([], 1, choose_device(host.light_device)))


def main(arguments: Sequence[str] | None = None) -> None:
    options, host = read_options(arguments, os.environ)
    os.environ |= {"GRADIO_TEMP_DIR": str(served_folder()), "GRADIO_ANALYTICS_ENABLED": "False"}
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    try:
        if host.zero_gpu:
            from talking.ui import zerogpu  # first, since it must patch torch before anything asks for CUDA

            zerogpu.engine.preload(host.runtime, four_k=True)
            _warm_up(host)  # now, because a fork would inherit the import locks that a thread holds
        if host.has_own_hallo2:
            from talking.portrait.hallo2.engine import check

            check(host.runtime)  # the operator hears of a wrong one, and not a visitor
        from talking.ui.page import THEME, build_page

        page = build_page(host)
    except TalkingError as error:
        sys.exit(f"talking: {error}")
    keep_swept(host.limits)
    page.launch(
        server_name=options.host,
        server_port=options.port,
        share=options.share,
        max_file_size=f"{host.limits.upload_megabytes}mb",
        theme=THEME,
        css_paths=Path(__file__).with_name("page.css"),
        head=f"<script>{Path(__file__).with_name('any_file.js').read_text('utf-8')}</script>",
        footer_links=["api", "settings"],
        run_history=False,
        enable_monitoring=False,
        ssr_mode=False,
        prevent_thread_lock=True,
    )
    if not host.zero_gpu:
        threading.Thread(target=_warm_up, args=[host], daemon=True).start()
    page.block_thread()
