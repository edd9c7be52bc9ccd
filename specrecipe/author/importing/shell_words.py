"""Shell text as commands and words, with variables filled in from the text alone.

shlex forgets how a word was quoted, and so cannot tell '$A' from "$A".
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from specrecipe.author.importing.invocation import unresolved
from specrecipe.base.errors import SpecrecipeError
from specrecipe.recipe.reader import MAX_FILE_BYTES, MAX_VALUES

_BRACED = r"\$\{(?:[^{}]|\{[^{}]*+\})*+\}"
_SUBSTITUTION = r"\$\((?:[^()]|\([^()]*+\))*+\)|`[^`]*+`"
_EXPANSION = rf"{_BRACED}|{_SUBSTITUTION}|\$(?:[A-Za-z_]\w*|[\d@*#?$!])"
_PART = (
    rf"""'[^']*+'|\$'(?:[^'\\]|\\.)*+'|"(?:{_EXPANSION}|[^"\\]|\\.)*+"|{_EXPANSION}|\\\n|\\\S|\\[ \t](?![ \t]*[\n#])"""
)
_TOKEN = re.compile(
    rf"""(?P<skip>[^\S\n]+|\\[ \t]*\n(?:[ \t]*\#[^\n]*\n)*|\\[ \t]+\#[^\n]*\n|\\\s*\Z|\#[^\n]*|```\w*)
      |(?P<redirect>(?!<[\w-]+>)(?:\d|&)?(?:>>|>&|<<<|<<-?|>|<))
      |(?P<end>[\n;&|])
      |(?P<bracket>[()])
      |(?P<word>(?:{_PART}|<[\w-]+>|[^\s'"\\`;&|<>()])++)""",
    re.VERBOSE | re.DOTALL,
)
_PARTS = re.compile(rf"{_PART}|<[\w-]+>|[^'\"\\`$<]+|.", re.DOTALL)
_IN_DOUBLE_QUOTES = re.compile(rf"""\\([$`"\\\n])|({_EXPANSION})""")
_PARAMETER = re.compile(r"\$\{?([A-Za-z_]\w*)(?:\[[@*]\]|(:?[-=?+])(.*?))?\}?", re.DOTALL)
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\+?)=(.*)", re.DOTALL)
_DECLARATIONS = ("export", "declare", "local", "readonly")
_LEADING_WORDS = ("$", "then", "else", "do", "{")
_ANSI_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}


class Command(NamedTuple):
    line: int
    words: list[str]
    env: dict[str, str]


class Shell:
    def __init__(self, env: dict[str, str]) -> None:
        self.variables = {name: [value] for name, value in env.items()}
        self.exported = dict.fromkeys(env)
        self.assigned: dict[str, None] = {}
        self.used: set[str] = set()
        self.budget = 4 * MAX_FILE_BYTES

    def commands(self, text: str) -> Iterator[Command]:
        """Assignments are carried out; every other command is only described."""
        for line, tokens in _statements(text):
            while tokens and tokens[0] in _LEADING_WORDS:
                tokens.pop(0)
            declaration = tokens.pop(0) if tokens and tokens[0] in _DECLARATIONS else None
            if declaration or all(_ASSIGNMENT.fullmatch(token) for token in tokens) or _is_array(tokens):
                self._assign(tokens, export=declaration == "export")
                continue
            env = {name: " ".join(self.variables[name]) for name in self.exported if name in self.variables}
            self._spend(len(env))
            while assignment := _ASSIGNMENT.fullmatch(tokens[0]):
                env[assignment[1]] = self._joined(assignment[3])
                tokens.pop(0)
            if words := [word for token in tokens if token not in "()" for word in self._expand(token)]:
                yield Command(line, words, env)

    @property
    def without_effect(self) -> list[str]:
        return [name for name in self.assigned if name not in self.exported and name not in self.used]

    def _assign(self, tokens: list[str], export: bool) -> None:
        items = [word for token in tokens[2:-1] for word in self._expand(token)] if _is_array(tokens) else None
        for token in tokens[:1] if items is not None else tokens:
            if assignment := _ASSIGNMENT.fullmatch(token):
                name, appends, value = assignment.groups()
                before = self.variables.get(name, []) if appends else []
                self.variables[name] = ["".join([*before, self._joined(value)])] if items is None else before + items
                self._spend(sum(map(len, before)))
                self.assigned[name] = None
            elif token.isidentifier():
                self.variables.setdefault(token, [unresolved(f"${token}")])
            if export:
                self.exported[assignment[1] if assignment else token] = None

    def _joined(self, token: str) -> str:
        return " ".join(self._expand(token, split=False))

    def _expand(self, token: str, split: bool = True) -> list[str]:
        if re.fullmatch(r'"?\$\{\w+\[@\]\}"?|"?\$@"?', token):
            return [] if "$@" in token else self._values(token.strip('"'))
        words: list[list[str]] = [[]]
        for part in _PARTS.findall(token):
            if part[0] not in "$`" or part == "$" or part.startswith("$'"):
                words[-1].append(self._unquoted(part, at_start=words == [[]]))
                continue
            value = " ".join(self._values(part))
            pieces = re.split(r"\s+", value) if split and "\0" not in value else [value]
            words[-1] += filter(None, pieces[:1])
            words += ([piece] if piece else [] for piece in pieces[1:])
        return ["".join(word) for word in words if word]

    def _unquoted(self, part: str, at_start: bool) -> str:
        if part.startswith("$'"):
            return re.sub(r"\\(.)", lambda match: _ANSI_ESCAPES.get(match[1], match[1]), part[2:-1])
        if part[0] == "'":
            return part[1:-1]
        if part[0] == '"':
            return _IN_DOUBLE_QUOTES.sub(self._in_double_quotes, part[1:-1])
        if part[0] == "\\":
            return part[1:].strip("\n")
        if part[0] == "<":
            return unresolved(part)
        return " ".join(self._values("$HOME")) + part[1:] if at_start and part.startswith("~/") else part

    def _in_double_quotes(self, match: re.Match[str]) -> str:
        return match[1].strip("\n") if match[1] else " ".join(self._values(match[2]))

    def _values(self, expansion: str) -> list[str]:
        parameter = _PARAMETER.fullmatch(expansion)
        if not parameter:
            return [unresolved(expansion[:60])]
        name, operator, fallback = parameter.groups("")
        self.used.add(name)
        values = self.variables.get(name)
        is_set = values is not None and (any(values) or not operator.startswith(":"))
        if operator.endswith("+"):
            return [self._joined(fallback)] if is_set else []
        if not is_set and operator.endswith(("-", "=")):
            return [self._joined(fallback)]
        values = [unresolved(f"${name}")] if values is None else values
        self._spend(sum(len(value) + 16 * (1 + value.count(" ")) for value in values))
        return values

    def _spend(self, characters: int) -> None:
        self.budget -= characters
        if self.budget < 0:
            raise SpecrecipeError("The variables expand past the limit of 4 MiB.", "Import the command alone.")


def _is_array(tokens: list[str]) -> bool:
    return tokens[1:2] == ["("] and tokens[0].endswith("=")


def _statements(text: str) -> Iterator[tuple[int, list[str]]]:
    """Each command's first line and its words, still quoted, without redirections."""
    tokens: list[str] = []
    first_line, redirecting = 1, False
    for line, kind, token in _tokens(text):
        if kind == "end" and not (_is_array(tokens) and tokens[-1] != ")"):
            if tokens:
                yield first_line, tokens
            tokens, redirecting = [], False
        elif kind == "redirect" or redirecting:
            redirecting = kind == "redirect"
        elif kind != "end":
            first_line = first_line if tokens else line
            tokens.append(token)


def _tokens(text: str) -> Iterator[tuple[int, str, str]]:
    position, line = 0, 1
    for _ in range(2 * MAX_VALUES):
        if position == len(text):
            yield line, "end", ""
            return
        match = _TOKEN.match(text, position)
        if not match:
            raise SpecrecipeError(f"Line {line}: a quote opens and never closes.", "Paste the whole command.")
        if match.lastgroup != "skip":
            yield line, str(match.lastgroup), match[0]
        position, line = match.end(), line + match[0].count("\n")
    raise SpecrecipeError(f"The text is over the limit of {MAX_VALUES:,} words.", "Import the command alone.")
