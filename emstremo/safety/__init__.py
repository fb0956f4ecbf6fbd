"""Seeing danger, answering it, and filtering generated replies."""
