"""WSI-LLaVA: pooled slide tokens, projected into the prompt of a causal language model."""
