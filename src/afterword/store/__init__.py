"""The storage layer: all SQL, migrations and keys."""
