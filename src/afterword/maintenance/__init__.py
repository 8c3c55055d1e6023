"""Library maintenance: backups, repair, model installation and queued saves."""
