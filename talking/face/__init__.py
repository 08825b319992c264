"""Tracking, matte, head pose, expression and the face rig."""
