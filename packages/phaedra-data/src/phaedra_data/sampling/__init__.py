"""What a training draws from a source: splits, crops, mixtures, symmetries and datasets."""
