"""Documents, the readers of users' files, and datasets for training and evaluation."""
