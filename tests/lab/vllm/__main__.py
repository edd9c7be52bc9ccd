"""`python -m tests.lab.vllm` installs the lab and prints the folder to put on PATH."""

import sys

import pytest

from tests.lab.vllm import install

try:
    print(install().bin)
except pytest.skip.Exception as reason:
    sys.exit(str(reason))
