"""Labelled data for training and evaluation. Each module has one type of dataset and its reader."""
