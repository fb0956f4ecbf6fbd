"""Measures trained models: Table 1, the heads, the controls, and the papers' claims."""
