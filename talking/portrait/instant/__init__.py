"""The instant engine: every frame is the photo, warped by the face rig, with the inside of the mouth painted in."""
