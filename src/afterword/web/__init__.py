"""The local page behind `afterword ui`."""
