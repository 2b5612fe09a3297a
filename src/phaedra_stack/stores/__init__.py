"""Fields to token stores, and back."""
