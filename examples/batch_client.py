"""Make an avatar's video for each recording in a folder. Run it again, and it makes only what is missing.

python examples/batch_client.py http://127.0.0.1:7860 recordings videos
"""

import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from gradio_client import Client, handle_file
from gradio_client.exceptions import AppError

app, recordings, videos = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
client = Client(app, analytics_enabled=False)


def render(recording: Path) -> bool:
    output = videos / f"{recording.name}.mp4"
    try:
        if not output.exists():
            shutil.move(client.predict(audio=handle_file(recording), api_name="/avatar")[0], output)
    except AppError as error:
        print(error, file=sys.stderr)
        return False
    print(output)
    return True


videos.mkdir(parents=True, exist_ok=True)
with ThreadPoolExecutor(2) as pool:  # as many as the app renders at once; more would only fill its queue
    made = list(pool.map(render, sorted(path for path in recordings.glob("[!.]*") if path.is_file())))
sys.exit(0 if all(made) else 1)
