"""Datasets, collection and training."""
