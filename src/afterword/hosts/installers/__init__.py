"""The `Installer` interface, and the installer of hosts that are set up by settings files."""
