"""Audio features, speech to articulation, blinks and head motion."""
