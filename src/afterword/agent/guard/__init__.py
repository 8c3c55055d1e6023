"""The guard: blocks tool calls that would run our write commands or reach our files by accident."""
