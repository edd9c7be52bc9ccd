"""Text as editors save it: UTF-8, UTF-16 or UTF-32, with or without a byte-order mark, and any line ending."""

import json

from .errors import InputError


class UndecodableTextError(InputError, ValueError):
    def __init__(self, line: int, encoding: str) -> None:
        super().__init__(f"line {line} is not valid {encoding.removesuffix('-sig').upper()} text", "Save it as UTF-8.")
        self.line = line


def encoding_of(data: bytes) -> str:
    # JSON and YAML specify the same detection: a byte-order mark, else the zero bytes around the first character.
    return json.detect_encoding(data)


def decode_text(data: bytes) -> str:
    """Raises UndecodableTextError, a ValueError, rather than guess at a legacy code page."""
    encoding = encoding_of(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        raise UndecodableTextError(data.count(b"\n", 0, error.start) + 1, encoding) from None
    return text.replace("\r\n", "\n").replace("\r", "\n")
