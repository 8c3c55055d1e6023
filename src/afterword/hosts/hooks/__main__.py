"""The command that the installers give to the hosts."""

import sys

from afterword.hosts.hooks.entry import main

if __name__ == "__main__":
    main(sys.argv[1:])
