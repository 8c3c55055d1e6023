"""The command that installers record. It is `afterword mcp` without the other commands."""

import argparse
from pathlib import Path

from afterword.hosts.mcp.server import serve

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="afterword mcp", description="Serve the memory tools.")
    parser.add_argument("--project", type=Path, metavar="DIR", help="the project's folder")
    serve(parser.parse_args().project)
