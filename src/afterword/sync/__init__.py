"""End-to-end encrypted sync between devices."""
