"""All SQL, migrations and keys."""
