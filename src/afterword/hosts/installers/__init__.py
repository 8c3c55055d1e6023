"""Connects the hosts that are set up through a settings file, and what every installer shares."""
