"""The worker's process. It takes a host and a project folder, and the host's settings as input."""

import json
import os
import sys
from contextlib import closing, suppress
from pathlib import Path

from afterword.distill.distiller import Distiller
from afterword.distill.worker import work
from afterword.errors import AfterwordError
from afterword.locations import Locations
from afterword.runtime.resources import Runtime


def main() -> None:
    if hasattr(os, "nice"):
        os.nice(10)
    host, folder = sys.argv[1:]
    with closing(Runtime(Locations.find())) as runtime, suppress(AfterwordError):
        runtime.host_settings = json.load(sys.stdin)
        work(Distiller(runtime, Path(folder)), host)


if __name__ == "__main__":
    main()
