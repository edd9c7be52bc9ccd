"""Telling secrets from settings, so that none is stored or printed. A secret is known by its form, or by its name."""

import json
import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

MASK = "***"
_LONG_KEY = 12  # a shorter key may be an ordinary word, or part of one
_MOST_BRACKETS = 200  # JSON that may be nested deeper is searched as text

_FORMS = re.compile(
    r"""\bhf_[A-Za-z0-9]{20,}
      | \bsk-(?=[\w-]{0,200}?(?:[A-Z\d]|[a-z]{16}))[\w-]{16,}
      | \b(?:gh[pousr]_|github_pat_|glpat-|xox[abprs]-|nvapi-|AIza)[\w-]{20,}
      | \bA[KS]IA[A-Z0-9]{16}
      | (?<![\w-])eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]+
      | -----BEGIN\ [A-Z\ ]{0,20}PRIVATE\ KEY-----[^-]*
      | (?<![\w+/-])[A-Za-z0-9+/]{86}==                                     # an Azure storage key
      | (?:(?<=AccountKey=)|(?<=SharedAccessKey=)|(?<=[?&;=]sig=)|(?<=-Signature=))[^\s;&"']+  # signed links
      | (?<=://)[^/\s:@]{0,200}:(?!\d+(?:[/,\s]|$))[^\s"']{1,400}(?=@(?!sha256:))  # a password in a URL
      | (?<=://)[A-Za-z0-9]{24,}(?=@)
      | (?:^|(?<=[=:'"])|(?<=[=:]\ ))[Bb]earer(?:\ |%20)[\w.~+/=-]{6,}
    """,
    re.VERBOSE,
)
_KINDS_OF_KEY = "api|access|secret|private|account|storage|subscription|licen[cs]e|master|admin|auth|signing|encryption"
_VARIANT = r"(?:[-_](?:old|new|\d+))?"
_SECRET_NAME = re.compile(
    rf"(?:(?:^|[-_.])(?:(?:{_KINDS_OF_KEY})[-_]?keys?|(?<!per[-_])token|secret|credentials)|pass(?:word|wd|phrase))"
    rf"{_VARIANT}$|^azure_\w+_key$|(?:^|[-_])(?:authorization|cookie|rediscli_auth)$|(?-i:_PASS)$",
    re.IGNORECASE,
)
_ANY_KEY = re.compile(r"(?<!public)[-_]key$", re.IGNORECASE)
_RANDOM = re.compile(r"(?=\S*\d)(?=\S*[A-Za-z])[A-Za-z0-9+/=]{24,}")
_NO_SECRET = re.compile(
    r"(?![A-Za-z0-9+/]{40}$)[.~]{0,2}/\S*|[\w./-]+\.(?:pem|json)|[01]?|true|false|yes|no|on|off|none|null|empty",
    re.IGNORECASE,
)
_UNGUESSABLE = re.compile(r"(?<![A-Za-z\d])(?:(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z\d]{8}|[A-Za-z]{20})")

# What models call tokens, as in bos_token or think_token.
_VOCABULARY_NAME = re.compile(
    r"(?:^|[._-])(?:bos|eos|eot|pad|unk|sep|cls|mask|stop|start|end|begin|first|last|next|special|image|video|audio"
    r"|think|thinking|reasoning|pard|ptd)[-_]token$",
    re.IGNORECASE,
)
_VOCABULARY_VALUE = re.compile(r"<[^<>]*>|\[/?[A-Z_]+\]|\d{1,6}")

_HEADERS_NAME = re.compile(r"(?:^|[-_])headers?$", re.IGNORECASE)
_HEADER = re.compile(r"(?<![\w-])([\w-]+) ?[=:] ?([^,\n]+)")
_CREDENTIAL = re.compile(r"^\S*(?:auth|key|token|secret|password|cookie)|^\S+ (?:bearer|basic)", re.IGNORECASE)
# OTLP headers carry credentials under any name, such as x-honeycomb-team. Only these and short words are safe.
_SHORT_WORD = re.compile(r"[a-z][a-z._-]{0,11}")
_PLAIN_HEADER = re.compile(
    r"content-\w+|accept[\w-]*|user-agent|[\w-]*(?:orgid|tenant|tenant-id|dataset)", re.IGNORECASE
)

_ENDING = (
    rf"(?:keys?|token|pass(?:word|wd|phrase)?|secret|credentials|auth(?:orization)?|cookie|headers?|proxy){_VARIANT}"
)
_PARAMETER = re.compile(rf"(?:^|[?&;,]|\s-{{0,2}})([\w.-]{{0,80}}{_ENDING})=([^\s&;,\"'{{(]+)", re.IGNORECASE)
_SETTING = re.compile(
    rf"""(?<![\w.-])(?P<name>[\w.-]{{0,80}}{_ENDING})(?P<between>["']?\s*[:=]\s*|\s+)
        (?P<scheme>["']?(?:bearer|basic)(?:\s+|%20))?
        (?P<value>"[^"]*"?|'[^']*'?|\[[^\]]*\]?|(?:\$\{{|,[\w-]+=|(?:(?<==basic)|(?<==bearer))\ |[^\s,{{}}])+)""",
    re.IGNORECASE | re.VERBOSE,
)


def holds_secret(text: str) -> bool:
    """By its form alone, whatever it is called."""
    return bool(_FORMS.search(text))


def prose_holds_secret(text: str) -> bool:
    """Prompts talk about keys and passwords, so in prose only a value that is no ordinary word counts."""
    named = [match["value"] for match in _SETTING.finditer(text) if is_secret(match["name"], match["value"])]
    return holds_api_key(text) or any(map(_UNGUESSABLE.search, [*_FORMS.findall(text), *named]))


@lru_cache(maxsize=256)
def is_secret(name: str, text: str) -> bool:
    """Whether a flag, a variable or a key of this name holds a secret."""
    if holds_secret(text) or _is_named_secret(name, text):
        return True
    return any(_is_named_secret(*parameter) for parameter in _PARAMETER.findall(text))


def secrets_in(name: str, value: Any) -> Iterator[tuple[str, ...]]:
    """The keys that lead from `value` to each secret in it. JSON that is written as text is looked into."""
    if isinstance(value, str) and value.lstrip().startswith("{") and sum(map(value.count, "{[")) < _MOST_BRACKETS:
        with suppress(ValueError):
            value = json.loads(value)
    if isinstance(value, dict):
        for key, item in value.items():
            if _HEADERS_NAME.search(name) and isinstance(item, str) and is_secret(name, f"{key}={item}"):
                yield (key,)
            else:
                yield from ((key, *below) for below in secrets_in(str(key), item))
    elif isinstance(value, list | tuple):
        yield from {below: None for item in value for below in secrets_in(name, item)}
    elif not isinstance(value, bool | None) and is_secret(name, str(value)):
        yield ()


def has_secret(name: str, value: Any) -> bool:
    return next(secrets_in(name, value), None) is not None


def redact(text: str, *, by_name: bool = True, spared: Collection[str] = ()) -> str:
    """Mask what has the form of a secret and, with `by_name`, the value of any setting with a secret's name.

    `spared` are values that only refer to a secret, such as the names of Kubernetes Secrets.
    """

    def masked(match: "re.Match[str]") -> str:
        name, between, scheme, value = match.groups("")
        plain = scheme + value.strip("\"'")
        is_prose = between.isspace() and not re.search("[-_]", name)
        if is_prose or plain in spared or not _is_named_secret(name, plain):
            return name + between + scheme + _SETTING.sub(masked, value)
        return name + between + scheme + MASK

    return _without_forms(_SETTING.sub(masked, text) if by_name else text)


@lru_cache(maxsize=256)
def _without_forms(text: str) -> str:
    return _FORMS.sub(MASK, text)


def api_key() -> str:
    return os.environ.get("VLLM_API_KEY", "").strip()


def holds_api_key(text: str) -> bool:
    return len(api_key()) >= _LONG_KEY and api_key() in text


def hide_api_key(text: str) -> str:
    """A short key is masked only where it stands alone."""
    key = re.escape(api_key())
    return re.sub(key if len(api_key()) >= _LONG_KEY else rf"(?<![\w-]){key}(?![\w-])", MASK, text) if key else text


def safe_to_log(text: str) -> str:
    return redact(hide_api_key(text))


def _is_named_secret(name: str, text: str) -> bool:
    if _NO_SECRET.fullmatch(text):
        return False
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)
    if name.lower().endswith("_proxy"):
        return bool(re.match(r"[^\s:/@]*:[^\s/]+@", text))
    if _HEADERS_NAME.search(name):
        return any(_is_credential(name, *header) for header in _HEADER.findall(text))
    if name.lower().endswith("token") and (_VOCABULARY_NAME.search(name) or _VOCABULARY_VALUE.fullmatch(text)):
        return False
    return bool(_SECRET_NAME.search(name) or (_ANY_KEY.search(name) and _RANDOM.fullmatch(text)))


def _is_credential(setting: str, header: str, value: str) -> bool:
    if _CREDENTIAL.search(f"{header} {value}") or _RANDOM.fullmatch(value):
        return True
    return setting.upper().startswith("OTEL_") and not (_PLAIN_HEADER.fullmatch(header) or _SHORT_WORD.fullmatch(value))
