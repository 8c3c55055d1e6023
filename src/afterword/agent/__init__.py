"""The layer that all hosts share: turn policy, tools, system prompt, guard and background jobs."""
