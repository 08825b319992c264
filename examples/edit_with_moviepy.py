"""Cut results into one film, each with a caption and a fade. Needs moviepy, the `edit` extra.

python examples/edit_with_moviepy.py film.mp4 avatar.mp4 portrait.mp4
"""

import sys
from pathlib import Path

from moviepy import CompositeVideoClip, TextClip, VideoFileClip, concatenate_videoclips, vfx

HEIGHT = 512


def scene(path: str) -> CompositeVideoClip:
    clip = VideoFileClip(path).resized(height=HEIGHT)
    text = f"{Path(path).stem} (AI-generated)"
    caption = TextClip(text=text, font_size=20, color="white", bg_color="black", margin=(10, 8), duration=clip.duration)
    layers = [clip, caption.with_position(("center", "bottom"))]
    return CompositeVideoClip(layers).with_effects([vfx.FadeIn(0.2), vfx.FadeOut(0.2)])


output, *videos = sys.argv[1:]
film = concatenate_videoclips([scene(video) for video in videos], method="compose")
film = film.cropped(x2=film.w - film.w % 2)  # H.264 needs even sides
film.write_videofile(output, audio_codec="aac", ffmpeg_params=["-metadata", "comment=AI-generated video"])
