"""Tensors only: the paper's equations and the backbones that carry them."""
