"""What a smoke test does unless its recipe says otherwise, and the names that a recipe can choose from."""

from typing import Literal

BUILT_IN_WORKLOADS = ("math", "code", "chat")
OptionalCheck = Literal[
    "text", "unchanged-output", "known-answers", "long-prompt", "batching", "decay",
    "audit", "structured-output", "tool-call", "prefix-cache", "long-beside-short",
]  # fmt: skip

WORKLOAD = "chat"
REQUESTS = 64
MAX_ROUNDS = 4
MAX_TOKENS = 256
CONCURRENCY = (1, 16)
LONG_PROMPT_TOKENS = 32768
TIE_MARGIN = 1.0
STALL_TIMEOUT = 300
WAIT_SECONDS = 60
