"""A script's commands, with variables filled in from the text alone."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from tree_sitter import Node

from specrecipe.recipe.source import Location, Problem, RecipeError, Scalar
from specrecipe.sources.allowance import Allowance, OverLimitError
from specrecipe.sources.invocation import UNRESOLVED, Variables, unresolved
from specrecipe.sources.places import Finder
from specrecipe.sources.shell_doubts import Doubt, Doubts
from specrecipe.sources.shell_syntax import Script, Statement, Word

_LITERAL = ("word", "number", "string_content", "variable_name", "extglob_pattern", "regex", "test_operator")
_GROUPS = ("concatenation", "command_name", "variable_assignment", "brace_expression")
_PARAMETER = re.compile(r"\$\{?([A-Za-z_]\w*|\d)(?:\[[@*]\]|(:?[-=?+]).*?)?\}?", re.DOTALL)
_WHOLE_ARRAY = re.compile(r'"?\$\{(\w+)\[@\]\}"?|"?\$@"?')
_ONE_VARIABLE = re.compile(r'"?\$\{?(\w+)\}?"?')
_BROKEN_CONTINUATION = re.compile(r"\\[ \t]+|\\\n[ \t]*(#.*)")
_LITERAL_PART = re.compile(r"\\(.)|\$([A-Za-z_]\w*)|([ \t\n]+)|(\0[^\0]*\0|[^\\$ \t\n\0]+|.)", re.DOTALL | re.ASCII)
_COMMENT_WITH_FLAGS = re.compile(r"[ \t]+(#[^\n]{0,2000}? --[a-z])")
_ANSI_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}


class Command(NamedTuple):
    line: int
    words: list[Scalar]
    env: Variables
    breaks: list[Location]  # where a shell would end it, though it was meant to go on
    doubts: list[Doubt]


class _Piece(NamedTuple):
    text: str
    splits: bool = False  # at white space, as the value of an unquoted variable does


class Shell:
    def __init__(self, env: Variables, allowance: Allowance, arguments: list[Scalar]) -> None:
        self._variables = {name: [value] for name, value in env.items()}
        self._variables |= {"@": arguments} | {str(number): [word] for number, word in enumerate(arguments[:9], 1)}
        self._doubts = Doubts()
        self._exported = dict.fromkeys(env)
        self.assigned: dict[str, None] = {}
        self._used: set[str] = set()
        self._allowance, self._spend = allowance, allowance.spend

    def commands(self, text: Scalar) -> list[Command]:
        """Assignments are carried out; every other command is only described."""
        try:
            return list(self._commands(Script(text, self._allowance)))
        except RecursionError:
            raise OverLimitError("The text is nested too deeply.") from None

    @property
    def without_effect(self) -> list[str]:
        return [name for name in self.assigned if name not in self._exported and name not in self._used]

    def _commands(self, script: Script) -> Iterator[Command]:
        for statement in script.statements():
            if isinstance(statement, Script):
                yield from self._commands(statement)
                continue
            self._doubts.begin(statement.branch)
            if statement.node.type == "variable_assignment":
                self._assign(script, [statement.node])
            elif statement.node.type == "test_command":
                continue
            elif statement.node.type != "command":
                self._declare(script, statement)
            elif command := self._command(script, statement.words):
                yield command

    def _command(self, script: Script, words: list[Word]) -> Command | None:
        env = {name: self._as_one(self._variables[name]) for name in self._exported if self._variables.get(name)}
        self._spend(len(env))
        arguments: list[Scalar] = []
        for word in words:
            if word[0].type == "variable_assignment" and not arguments:
                name, _, value = self._joined(script, word).partition("=")
                env[name] = Scalar.at(script.place(word[0], word[-1]), value)
            else:
                arguments += self._expand(script, word)
        if not arguments:
            return None
        line = script.place(words[0][0], words[0][0]).line
        return Command(line, arguments, env, list(_breaks(script, words)), self._doubts.of_a_command())

    def _declare(self, script: Script, statement: Statement) -> None:
        raws = [script.raw(word[0]) for word in statement.words]
        if raws[0] == "export" and (started := next((at for at, raw in enumerate(raws) if raw == "vllm"), None)):
            message = "This command is on the same line as an export, so the shell reads its words as more variables."
            remedy = "End the export with ';'. A YAML block that starts with '>' joins its lines, and '|' keeps them."
            word = statement.words[started]
            raise RecipeError(Problem(script.place(word[0], word[-1]), message, remedy, "broken-command"))
        exports = raws[0] == "export" or any(re.fullmatch(r"-\w*x\w*", raw) for raw in raws)
        for word in statement.words[statement.node.type == "declaration_command" :]:
            if name := self._assign(script, word):
                self._exported |= {name: None} if exports else {}

    def _assign(self, script: Script, word: Word) -> str | None:
        """Returns the variable's name, if the word sets or declares one."""
        place, array = script.place(word[0], word[-1]), word[0].child_by_field_name("value")
        array = array if array and array.type == "array" else None
        written = script.text[word[0].start_byte : array.start_byte] if array else self._joined(script, word)
        match = re.fullmatch(r"([A-Za-z_]\w*)(?:(\+?)=(.*))?", written, re.DOTALL)
        if match is None:
            return None
        name, appends, value = match.groups()
        if value is None:
            self._variables.setdefault(name, [Scalar.at(place, unresolved(f"${name}"))])
            return name
        had_a_value = name in self.assigned
        before = self._values(name, place) if appends and name in self._variables else []
        self._spend(sum(map(len, before)))
        if array:
            items = [item for each in script.words_in(array.children[1:-1]) for item in self._expand(script, each)]
            self._variables[name] = before + items
        else:
            self._variables[name] = [Scalar.at(place, "".join([*before, value]))]
        self.assigned[name] = None
        self._doubts.assigned(name, place, had_a_value=had_a_value)
        return name

    def _expand(self, script: Script, word: Word) -> list[Scalar]:
        place = script.place(word[0], word[-1])
        written = script.text[word[0].start_byte : word[-1].end_byte]
        if whole := _WHOLE_ARRAY.fullmatch(written):
            return self._values(whole[1] or "@", place)
        words: list[list[str]] = [[]]
        for text, splits in self._word_pieces(script, word):
            if splits:
                first, *others = _split_at_spaces(text)
                words[-1] += filter(None, [first])
                words += ([other] if other else [] for other in others)
            else:
                words[-1].append(text)
        texts = ["".join(parts) for parts in words if parts]
        # Point at the assignment, because that is where a wrong value must be fixed.
        alone = _ONE_VARIABLE.fullmatch(written)
        values = self._variables.get(alone[1], []) if alone else []
        if len(values) == 1 and not UNRESOLVED.fullmatch(values[0]):
            return Finder(values[0]).placed(texts, place)
        return [Scalar.at(place, text) for text in texts]

    def _joined(self, script: Script, word: Word) -> str:
        return "".join(piece.text for piece in self._word_pieces(script, word))

    def _word_pieces(self, script: Script, word: Word) -> Iterator[_Piece]:
        start, end = word[0].start_byte, word[-1].end_byte
        pieces = self._pieces(script, word, start, end, quoted=False)
        if home := re.match(r"(\w+=)?~/", script.text[start:end]):
            directory = " ".join(self._values("HOME", script.place(word[0], word[-1])))
            yield _Piece(next(pieces).text.replace(home[0], f"{home[1] or ''}{directory}/", 1))
        yield from pieces

    def _pieces(self, script: Script, nodes: list[Node], start: int, end: int, quoted: bool) -> Iterator[_Piece]:
        """The text of this span, with its quotes removed and its expansions made."""
        for node in _quotes_and_expansions(nodes):
            # In a string, the grammar counts the white space before an expansion as a part of it.
            at = node.end_byte - len(script.raw(node).lstrip())
            yield from self._between(script, start, at, quoted)
            raw, start = script.text[at : node.end_byte], node.end_byte
            if node.type == "string":
                yield _Piece("")
                yield from self._pieces(script, node.children[1:-1], at + 1, start - 1, quoted=True)
            elif node.type == "raw_string":
                yield _Piece(raw if quoted else raw[1:-1])
            elif node.type == "ansi_c_string":
                yield _Piece(re.sub(r"\\(.)", lambda match: _ANSI_ESCAPES.get(match[1], match[1]), raw[2:-1]))
            else:
                yield from self._expansion(script, node, raw, quoted)
        yield from self._between(script, start, end, quoted)

    def _between(self, script: Script, start: int, end: int, quoted: bool) -> Iterator[_Piece]:
        """Escapes, plain variables and literal text. Unquoted space is met only in a default, as in ${A:+--seed $A}."""
        for escaped, name, space, text in _LITERAL_PART.findall(script.text, start, end):
            if name:
                yield _Piece(" ".join(self._values(name, script.text.place)), splits=not quoted)
            elif escaped:
                keeps_backslash = quoted and escaped not in '$`"\\\n'
                yield _Piece("\\" * keeps_backslash + escaped.strip("\n"), splits=escaped == "\n")
            else:
                yield _Piece(space or text, splits=bool(space) and not quoted)

    def _expansion(self, script: Script, node: Node, raw: str, quoted: bool) -> Iterator[_Piece]:
        parameter = _PARAMETER.fullmatch(raw)
        if not parameter:
            yield _Piece(unresolved(raw[:60]))
            return
        name, operator = parameter.groups("")
        self._used.add(name)
        values = self._variables.get(name)
        is_set = values is not None and (any(values) or not operator.startswith(":"))
        has_a_default = operator.endswith(("-", "=")) and (values is not None or raw[parameter.end(2) :] != "}")
        if operator.endswith("+") if is_set else has_a_default:
            start = node.end_byte - len(raw) + parameter.end(2)
            inside = [child for child in node.children if child.start_byte >= start]
            yield from self._pieces(script, inside, start, node.end_byte - 1, quoted)
        elif not operator.endswith("+"):
            yield _Piece(" ".join(self._values(name, script.place(node, node))), splits=not quoted)

    def _values(self, name: str, place: Location) -> list[Scalar]:
        self._used.add(name)
        self._doubts.read(name)
        values = self._variables.get(name, [Scalar.at(place, unresolved(f"${name}"))])
        self._spend(sum(len(value) + 16 * (1 + value.count(" ")) for value in values))
        return values

    def _as_one(self, values: list[Scalar]) -> Scalar:
        return values[0] if len(values) == 1 else Scalar.at(values[0].place, " ".join(values))


def _split_at_spaces(text: str) -> list[str]:
    """Split at white space, except inside an unresolved marker."""
    parts = text.split("\0")
    parts[::2] = [re.sub(r"[ \t\n]+", "\x01", part) for part in parts[::2]]
    return "\0".join(parts).split("\x01")


def _breaks(script: Script, words: list[Word]) -> Iterator[Location]:
    for before, after in pairwise(words):
        if match := _BROKEN_CONTINUATION.search(script.text, before[-1].end_byte, after[0].start_byte):
            yield script.finder.place(*match.span(match.lastindex or 0))
    # A folded YAML block joins a comment's line to those below it.
    if comment := _COMMENT_WITH_FLAGS.match(script.text, words[-1][-1].end_byte):
        place = script.finder.find(*comment.span(1))
        if place and "\n" in place.text:
            yield place


def _quotes_and_expansions(nodes: list[Node]) -> Iterator[Node]:
    for node in nodes:
        if node.type in _GROUPS or node.is_error:
            yield from _quotes_and_expansions(node.children)
        elif node.is_named and node.type not in _LITERAL:
            yield node
