"""The command that the installers give to the hosts."""

import sys

from afterword.hosts.hooks.client import relay


def main() -> None:
    """Installed commands call this by name, so it cannot be renamed."""
    already_read = relay(sys.argv[1:])
    from afterword.hosts.hooks import entry

    entry.main(sys.argv[1:], already_read)


if __name__ == "__main__":
    main()
