"""Status and health checks."""
