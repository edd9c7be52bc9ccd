"""Shell text as tree-sitter's Bash grammar parses it: the statements in order, each with its words."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import tree_sitter_bash
from tree_sitter import Language, Node, Parser, Query, QueryCursor

from specrecipe.base.sizes import MAX_DEPTH, MAX_VALUES
from specrecipe.recipe.source import Location, Problem, RecipeError, Scalar
from specrecipe.sources.allowance import Allowance, TooManyWordsError
from specrecipe.sources.invocation import UNRESOLVED
from specrecipe.sources.places import Finder, first_line

# The parser is given a copy of the same length, with these parts made plain. Values are taken from the original.
_MADE_PLAIN = re.compile(
    r"""(?P<blank>  # what a page or a chat adds to a command, comments, and line breaks between words
            ^[ \t]*\$(?=[ \t]) | ```\w* | [^\S\n ] | \\\s*\Z | (?<![^\s;])\#[^\n]* | `[ ]*\#[^`\n]*`
          | (?:\\[ \t]+(?:\#[^\n]*)?\n | \\\n(?=\s|\#) | (?<=[ \t])\\\n) (?:[ \t]*\#[^\n]*\n)* | (?<=[ \t])\\(?=[ ]-) )
      | (?P<unknown> (?<!<)<[\w-]+> | \{\{-?[ ]?[.a-z][^}\n]{0,200}\}\} | `[^`\n]+` )
      | (?P<letters> \\. | \$[A-Za-z_]\w* | (?<=\s)(?:==|=~|-)(?!\S) )  # the grammar misreads $A-$B.txt, for one
      | (?P<test> (?<![^\s;])(?:\[[ ][^\n;&|]{0,400}?[ ]\] | \[\[[ ][^\n]{0,400}?[ ]\]\])(?![^\s;]) )  # and [ -d / ]
      | \(\([^\n]{0,200}?\)\)  # arithmetic stays
      | (?<!<)<<-?[ ]*['"]?(?P<mark>[A-Za-z_]\w*).*?(?:^\t*(?P=mark)$|\Z)  # and so does a here-document
      | \$'(?:[^'\\]|\\.)*+' | '[^']*+' | "(?:\$\((?:[^()"\n]|"[^"\n]*+")*+\)|[^"\\]|\\.)*+"  # quoted text stays
    """,
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)
_TOKEN = re.compile(r"[;&|()<>${`]|[^\s;&|()<>${`]+")
_SIMPLE = ("command", "declaration_command", "variable_assignment", "variable_assignments", "test_command")
_COMPOUND = re.compile(
    r"program|list|pipeline|subshell|negated_command|case_item|ERROR|\w+_(statement|clause|group|definition)"
)
_STARTS_VLLM = re.compile(r"\bvllm\s+serve\b|-m\s+vllm\.|\b(?:docker|podman)\s+run\b")
FUNCTION = "function_definition"
_OTHER_BRANCHES = ("elif_clause", "else_clause")
_COST_OF_A_WORD = 100
_BASH = Language(tree_sitter_bash.language())
_PARSER = Parser(_BASH)
_SECOND_ASSIGNMENT = Query(_BASH, "((variable_assignment) . (variable_assignment) @second)")

Word = list[Node]
"""The pieces of one word."""


class Statement(NamedTuple):
    node: Node
    words: list[Word]
    branch: tuple[Node, ...]  # the conditions and functions around it


class Script:
    """`text` may be a whole file, or a value inside one."""

    def __init__(self, text: Scalar, allowance: Allowance) -> None:
        self.text, self._allowance = text, allowance
        cleaned = _MADE_PLAIN.sub(_cleaned, UNRESOLVED.sub(lambda match: "," * len(match[0]), text))
        if next(islice(_TOKEN.finditer(cleaned), 2 * MAX_VALUES, None), None) or (
            (words := len(cleaned.split())) > MAX_VALUES
        ):
            raise TooManyWordsError
        allowance.spend(len(text) + _COST_OF_A_WORD * words)
        # With one byte for each character, the parser's offsets are the text's.
        self._root = _parse(bytearray(re.sub(r"[^\t\n -~]", ",", cleaned).encode()))
        self.finder = Finder(text)

    def raw(self, node: Node) -> str:
        return self.text[node.start_byte : node.end_byte]

    def place(self, first: Node, last: Node) -> Location:
        return self.finder.place(first.start_byte, last.end_byte)

    def statements(self) -> Iterator["Statement | Script"]:
        """Conditions, loops and functions are entered as if they ran once. So is a here-document that starts vLLM."""
        waiting: list[tuple[Node, list[Node], tuple[Node, ...]]] = [(self._root, [], ())]
        while waiting:
            node, trailing, branch = waiting.pop()
            if node.type in _SIMPLE:
                yield Statement(node, self.words_in([*node.children, *trailing]), branch)
            elif node.type == "heredoc_body" and _STARTS_VLLM.search(self.raw(node)):
                yield Script(Scalar.at(self.place(node, node), self.raw(node)), self._allowance)
            elif _COMPOUND.fullmatch(node.type) or node.type == "heredoc_redirect":
                self._require_readable(node)
                children = node.named_children
                # The grammar gives a redirection the words that follow its file. They belong to the last command.
                after = [word for child in children if child.type == "file_redirect" for word in self._past_file(child)]
                last = children[0] if node.type == "redirected_statement" else children[-1] if children else None
                inside = (*branch[-MAX_DEPTH:], node) if self._may_not_run(node) else branch
                for child in reversed(children):
                    words = [*after, *trailing] if child == last else []
                    waiting.append((child, words, branch if child.type in _OTHER_BRANCHES else inside))

    def _may_not_run(self, node: Node) -> bool:
        is_guarded = node.type == "list" and self.text.startswith(("[", "test "), node.start_byte)
        return is_guarded or node.type in ("if_statement", "case_item", FUNCTION, *_OTHER_BRANCHES)

    def words_in(self, nodes: list[Node]) -> list[Word]:
        """Nodes that touch are one word."""
        words: list[Word] = []
        for node in nodes:
            self._require_closed_quotes(node)
            if node.type.endswith("_redirect") or node.type == "comment" or node.start_byte == node.end_byte:
                continue
            if words and words[-1][-1].end_byte == node.start_byte:
                words[-1].append(node)
            else:
                words.append([node])
        return words

    def _past_file(self, redirect: Node) -> list[Node]:
        destinations = redirect.children_by_field_name("destination")
        return [node for word in self.words_in(destinations)[1:] for node in word]

    def _require_closed_quotes(self, node: Node) -> None:
        is_open = node.type == "string" and node.children[-1].is_missing
        if is_open or (
            node.is_error
            and any(
                self.raw(part).lstrip()[:1] in ("'", '"')
                for part in node.children or [node]
                if part.type not in ("string", "raw_string")
            )
        ):
            place = first_line(self.place(node, node))
            raise RecipeError(Problem(place, "A quote opens and never closes.", "Close it.", "broken-command"))

    def _require_readable(self, node: Node) -> None:
        """A stray keyword or bracket, as in an excerpt of a script, is harmless. A stray word might be a lost flag."""
        if not node.is_error:
            return
        self._require_closed_quotes(node)
        for part in node.named_children:
            if part.type not in _SIMPLE and (part.is_error or not _COMPOUND.fullmatch(part.type)):
                message = "This line cannot be read as shell text, so nothing in it was checked."
                remedy = "Check its quotes and brackets, or put only the vLLM command in the input."
                raise RecipeError(
                    Problem(first_line(self.place(part, part)), message, remedy, "not-checked", "warning")
                )


def _cleaned(match: re.Match[str]) -> str:
    """A placeholder becomes a substitution, whose value is just as unknown."""
    if match["blank"]:
        return " " * len(match[0])
    if match["letters"]:
        return "," * len(match[0])
    if match["test"]:
        return ":".ljust(len(match[0]))
    return "`".ljust(len(match[0]) - 1, ",") + "`" if match["unknown"] else match[0]


def _parse(code: bytearray) -> Node:
    """The grammar joins a line of several assignments to the command below it, so such a line is ended first."""
    root = _PARSER.parse(bytes(code)).root_node
    found = QueryCursor(_SECOND_ASSIGNMENT).captures(root).get("second", [])
    line_ends = [match.end() - 1 for node in found if (match := re.compile(rb" *\n(?!;)").match(code, node.end_byte))]
    for at in line_ends:
        code[at] = ord(";")
    return _PARSER.parse(bytes(code)).root_node if line_ends else root
