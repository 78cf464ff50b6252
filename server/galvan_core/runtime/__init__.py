"""What computes a model's outputs from token ids."""
