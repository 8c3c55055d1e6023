"""The command that the installers give to the hosts."""

import sys

from afterword.hosts.hooks.client import relay

if __name__ == "__main__":
    already_read = relay(sys.argv[1:])
    from afterword.hosts.hooks.entry import main

    main(sys.argv[1:], already_read)
