"""The method: reading attention, the losses, fine-tuning and visual support."""
