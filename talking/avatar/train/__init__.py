"""Training an avatar on a person's footage."""
