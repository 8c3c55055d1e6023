"""The `afterword` command."""


def main() -> None:
    from afterword.cli.app import run

    run()
