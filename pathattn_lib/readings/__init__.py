"""What a reader did: viewer logs, speech, scanpaths and saliency."""
