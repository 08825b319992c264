"""Art styles that live in an avatar's Gaussians."""
