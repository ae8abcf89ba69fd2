"""The environment that bide passes on to the programs that it starts."""

import os

_SECRET_VARIABLES = ("BIDE_DATABASE", "BIDE_TOKEN", "BIDE_NOTIFY", "BIDE_SOURCE")
"""Variables that start with these are bide's own."""


def variables_for_programs() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith(_SECRET_VARIABLES)}
