"""The ways to reach the person's model."""
