"""What lies between encoder and decoder: split, quantise, recombine."""
