"""The MCP server. Only `server` and the modules that it needs import the SDK, which is slow."""
