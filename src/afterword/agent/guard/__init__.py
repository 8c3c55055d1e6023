"""Stops a host's tool call that would run our writing commands or reach our files by accident."""
