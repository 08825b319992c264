"""ESGaussianFace: a 3D Gaussian head, trained on one person's video."""
