"""Past sessions: capture, harvest, evidence and review candidates."""
