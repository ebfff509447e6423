"""The engines that need torch: the reference implementation, and batched training for GPUs."""
