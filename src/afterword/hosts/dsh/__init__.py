"""The DeepSeek Harness adapter."""
