"""The command that the installers give to the hosts."""

import sys

from afterword.hosts.hooks.entry import run

if __name__ == "__main__":
    run(sys.argv[1:])
