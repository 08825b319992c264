"""Audio, images and video, in and out."""
