"""Encoders and decoders: the paper's, and a compact one on the token grid."""
