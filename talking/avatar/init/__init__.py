"""One picture to the Gaussians of an untrained avatar."""
