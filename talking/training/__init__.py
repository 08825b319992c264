"""The one training loop, its checkpoints, and settings files."""
