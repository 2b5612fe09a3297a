"""One training loop on `transformers.Trainer`, for tokenizers and surrogates alike."""
