"""The benchmark's networks as PyTorch modules."""
