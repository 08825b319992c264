"""Gaussians, the camera, and one differentiable rasterizer."""
