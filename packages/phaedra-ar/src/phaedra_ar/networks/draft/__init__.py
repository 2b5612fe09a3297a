"""The network that reads fields and drafts the next one."""
