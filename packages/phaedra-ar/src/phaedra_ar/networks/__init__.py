"""The networks: one that drafts the next field, one that reads ids, and the parts they share."""
