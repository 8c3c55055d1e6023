"""Installers for the hosts that are set up through a settings file, and shared installer code."""
