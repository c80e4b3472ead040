"""The report generators, and how their image tokens relate to patches."""
