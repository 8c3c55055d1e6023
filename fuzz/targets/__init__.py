"""One module for each parser, with `seeds()` and `check(data, folder)`.

`check` raises if a property does not hold for `data`. It may write in `folder`, which is empty.
"""

NAMES = ("dates", "guard", "logs", "protocol", "readers", "importers")
