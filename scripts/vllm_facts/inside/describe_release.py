"""Runs in vLLM's environment: write the facts of the importable vLLM to the file named."""

import json
import os
import sys
from pathlib import Path

from preparation import prepare


def main() -> None:
    prepare()
    import models
    import settings
    import vllm

    facts = {"version": vllm.__version__, **settings.describe(), **models.describe()}
    Path(sys.argv[1]).write_text(json.dumps(facts))
    os._exit(0)  # Unloading torch takes seconds.


main()
