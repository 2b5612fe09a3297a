"""The networks that turn standardised fields into ids, and back."""
