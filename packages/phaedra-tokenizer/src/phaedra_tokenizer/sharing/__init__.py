"""Where weights come from and go to: bundled names, folders and the Hub."""
