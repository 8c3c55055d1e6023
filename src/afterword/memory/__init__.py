"""The write rules, review and undo."""
