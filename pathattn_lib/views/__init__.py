"""Figures, and the slide viewer with what is built on it."""
