"""Checkpoints in the speculators format are published as `VERIFIER-speculator.METHOD`."""

import re

from specrecipe.base.methods import METHODS, Method

_ENDING = re.compile(r"-speculator\.([a-z0-9]+)[^/]*/?$", re.IGNORECASE)


def method_in_speculator_name(model: str) -> Method | None:
    ending = _ENDING.search(model[-200:])
    method = METHODS.get(ending[1].lower()) if ending else None
    return method if method and method.loads_weights else None
