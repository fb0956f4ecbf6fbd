"""Runs a network for serving: in torch, or exported to ONNX Runtime with 8-bit weights."""
