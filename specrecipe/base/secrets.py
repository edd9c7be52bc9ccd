"""Telling secrets from settings, so that none is stored or printed."""

import re

MASK = "***"

_SECRET_NAME = r"(?:(?:api|access|secret|private)[-_]?key|(?<!per[-_])token|password|passwd|secret|credentials)"
_ENDS_IN_SECRET_NAME = re.compile(rf"(?:^|[-_.]){_SECRET_NAME}$", re.IGNORECASE)
_SECRET_VALUE = re.compile(r"\bhf_[A-Za-z0-9]{20,}|\bsk-[\w-]{16,}|\bAKIA[A-Z0-9]{16}|(?<=://)[^/\s:@]+:[^/\s@]+(?=@)")
_IN_SOURCE = re.compile(
    rf"""((?<![a-z]){_SECRET_NAME}["']?\s*[:=]\s*|(?:[-_]{_SECRET_NAME}|api[-_]key)\s+"""
    r"""|authorization["']?\s*[:=]\s*["']?(?:bearer|basic)(?:\s+|%20))"""
    r"""(?:"[^"]*"?|'[^']*'?|\[[^\]]*\]?|[^\s,}]+)""",
    re.IGNORECASE,
)


def is_secret_name(name: str) -> bool:
    """True of `api-key` and `HF_TOKEN`; false of `max-num-batched-tokens` and of sizes that count per token."""
    return bool(_ENDS_IN_SECRET_NAME.search(name))


def holds_secret(text: str) -> bool:
    return bool(_SECRET_VALUE.search(text))


def redact(text: str, *, by_name: bool = True) -> str:
    """Mask what has the form of a secret and, in a user's own text, whatever a secret's name is set to."""
    return _SECRET_VALUE.sub(MASK, _IN_SOURCE.sub(rf"\1{MASK}", text) if by_name else text)
