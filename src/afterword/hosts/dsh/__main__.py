"""The command that the Harness plugin starts."""

from afterword.hosts.dsh.server import main

if __name__ == "__main__":
    main()
