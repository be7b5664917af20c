"""Figures and the HTML page. Computes no physics."""
