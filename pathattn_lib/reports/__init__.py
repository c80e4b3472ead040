"""What is said: the five findings, their vocabulary, and their extraction from text."""
