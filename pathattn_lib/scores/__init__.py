"""How good a result is: text, findings, maps and intervals."""
