"""Pixels and where they are: slides, tissue, patches, bags, heatmaps and masks."""
