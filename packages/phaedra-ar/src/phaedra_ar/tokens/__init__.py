"""The order of a sequence's ids, their vocabulary, and the way from fields to ids and back."""
