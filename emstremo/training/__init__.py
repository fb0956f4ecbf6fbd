"""Corpora, training and evaluation. Serving imports nothing from here."""
