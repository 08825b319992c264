"""Put the app on a Hugging Face Space: `python -m talking.ui.deploy USER/SPACE`."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from huggingface_hub import HfApi, SpaceHardware
from huggingface_hub.errors import HfHubHTTPError
from huggingface_hub.utils import filter_repo_objects

ROOT = Path(__file__).parents[2]
_FOLDERS = ("talking", "presets", "examples", "docs")
# Named one by one, so that footage, results and secrets that lie in a checkout stay there.
_SENT = [
    *("app.py", "README.md", "LICENSE", "requirements.txt", "docs/*.md", "docs/images/*"),
    *(f"talking/*.{kind}" for kind in ("py", "js", "css", "html")),
    *(f"presets/*.{kind}" for kind in ("json", "toml", "safetensors", "jpg", "md")),
    *(f"examples/{name}" for name in ("speech.mp3", "portrait.jpg", "emotion.jpg", "style.jpg")),
]
_HELD_BACK = ["*.work/*", "*/.*"]
_FREE_ACCOUNTS = (
    "A free account can host this app only on ZeroGPU, so without --cpu, and in two Spaces at most. "
    "The account must be verified and over 30 days old.\n"
)


def files_to_send(root: Path = ROOT) -> list[str]:
    found = [*root.iterdir(), *(path for folder in _FOLDERS for path in (root / folder).rglob("*"))]
    names = sorted(path.relative_to(root).as_posix() for path in found if path.is_file())
    return list(filter_repo_objects(names, allow_patterns=_SENT, ignore_patterns=_HELD_BACK))


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Create or update a Space. Log in first with `hf auth login`.")
    parser.add_argument("space", metavar="USER/SPACE")
    hardware = parser.add_mutually_exclusive_group()
    hardware.add_argument("--zero-gpu", action="store_true", help="the default, and all that a free account can host")
    hardware.add_argument("--cpu", action="store_true", help="give a new Space no GPU, and so no Hallo2 (paid plans)")
    parser.add_argument("--public", action="store_true", help="a new Space is private without this")
    parser.add_argument("--dry-run", action="store_true", help="list the files, and send nothing")
    options = parser.parse_args(arguments)
    files = files_to_send()
    if "app.py" not in files:
        parser.exit(1, "Run this in a checkout: an installed package lacks the Space's other files.\n")
    megabytes = sum((ROOT / name).stat().st_size for name in files) / 1e6
    print(*files, f"{len(files)} files, {megabytes:.1f} MB, for {options.space}", sep="\n")
    if options.dry_run:
        return
    hub = HfApi()
    try:
        url = hub.create_repo(
            options.space,
            repo_type="space",
            space_sdk="gradio",
            space_hardware=SpaceHardware.CPU_BASIC if options.cpu else SpaceHardware.ZERO_A10G,
            private=not options.public,
            exist_ok=True,
        )
        hub.upload_folder(
            repo_id=url.repo_id,
            repo_type="space",
            folder_path=ROOT,
            allow_patterns=files,
            delete_patterns=[f"{folder}/*" for folder in _FOLDERS],
            commit_message="Deploy Talking",
        )
    except (OSError, ValueError) as error:
        refused = isinstance(error, HfHubHTTPError) and error.response.status_code in (402, 403)
        parser.exit(1, f"{options.space}: {error}\n{_FREE_ACCOUNTS if refused else ''}")
    print(url)


if __name__ == "__main__":
    main()
