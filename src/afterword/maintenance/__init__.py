"""Library maintenance: the daily snapshot, repair, model installation and queued saves."""
