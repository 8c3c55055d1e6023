"""What is particular to each host."""

HOST_PID_VARIABLE = "HOOK_HOST_PID"
"""An installed hook sets it to the id of the host's process, if that also starts the server."""
