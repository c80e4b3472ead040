"""Cases on disk: cohorts, the practice cohort and downloads."""
