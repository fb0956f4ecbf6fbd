"""Text in, labels out, on one frozen small encoder."""
