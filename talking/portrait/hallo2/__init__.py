"""Hallo2: a diffusion model that animates one portrait, and its 4K stage. Callers start at `engine`."""
