"""Lessons: a trainee reads a slide blind, and is then compared with experts."""
