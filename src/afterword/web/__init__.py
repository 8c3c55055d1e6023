"""The local web page that `afterword ui` serves."""
