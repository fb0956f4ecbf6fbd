"""Turns and matrices in, networkx graphs and Plotly figures out."""
