"""The practice cohort: drawn slides or tile mosaics, templated reports, simulated readers."""
