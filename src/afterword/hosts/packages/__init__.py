"""Builds the packages that a host installs with its own commands."""
