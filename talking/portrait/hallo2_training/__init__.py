"""Training Hallo2's animation network and its text adapter."""
