"""Ask a running app for an avatar's video.

python examples/avatar_client.py http://127.0.0.1:7860 examples/speech.mp3 avatar.mp4
"""

import shutil
import sys

from gradio_client import Client, handle_file

app, speech, output = sys.argv[1:]

video, report = Client(app, analytics_enabled=False).predict(
    audio=handle_file(speech),
    emotion="happy",  # or emotion_file=handle_file("face.jpg")
    emotion_b="surprised",
    emotion_weight=0.7,
    yaw=10,
    api_name="/avatar",
)
shutil.move(video, output)
print(report)
