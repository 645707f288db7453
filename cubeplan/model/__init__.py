"""The PyTorch source of the rollout step, and its export."""
