"""Ask a running app to make a photo speak.

python examples/portrait_client.py http://127.0.0.1:7860 examples/portrait.jpg examples/speech.mp3 portrait.mp4
"""

import shutil
import sys

from gradio_client import Client, handle_file

app, photo, speech, output = sys.argv[1:]

video, report = Client(app, analytics_enabled=False).predict(
    image=handle_file(photo), audio=handle_file(speech), prompt="smiling warmly", api_name="/portrait"
)
shutil.move(video, output)
print(report)
if not report["complete"]:  # a Space's GPU quota ran out
    print(f"Carry on later with client.predict(job={report['job']!r}, api_name='/resume')")
