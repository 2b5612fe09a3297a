"""What only the training of a foundation model needs."""
