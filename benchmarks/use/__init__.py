"""Trained weights at work: evaluating them, and predicting with them."""
