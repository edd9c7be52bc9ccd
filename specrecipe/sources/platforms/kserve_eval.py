"""From 0.18, KServe's preset hands VLLM_ADDITIONAL_ARGS and `args` to a shell's `eval`, which reads them again."""

import json
import re
from collections.abc import Iterator

from specrecipe.recipe.source import Problem, Scalar
from specrecipe.sources.allowance import Allowance
from specrecipe.sources.invocation import Variables, unresolved
from specrecipe.sources.places import Finder
from specrecipe.sources.splitting import WORD, unquoted, within_the_limit

_BARE_JSON = re.compile(r"""(?:--?[\w.+-]+=)?(?=[{\[]\s*(?:\{\s*)?")""")
_VARIABLE = re.compile(r"'[^']*'|\$\{(\w+)\}|\$([A-Z_]\w*)|(\{\{-? ?[.$][^}]{0,200}\}\})")
_BRACES_WITH_A_COMMA = re.compile(r"""[^'"]*\{\\".*,""", re.DOTALL)
_MANGLED = (
    "From 0.18, KServe passes this through a shell's eval, so the JSON reaches vLLM in pieces and without its quotes.",
    "Put single quotes around it inside the value, or use dotted flags such as --speculative-config.method=mtp, "
    "which work in every release.",
)
_ENDED = (
    "KServe passes this through a shell's eval, where the line break before it ends the command.",
    "Write the flags on one line, or as a folded block that starts with '>-'.",
)


def evaluated(pieces: list[Scalar], env: Variables, allowance: Allowance, traps: list[Problem]) -> Iterator[Scalar]:
    """Yields the intended words. Each way in which vLLM would get different ones is added to `traps`."""
    has_ended = is_told = False
    for text in (_expanded(piece, env, allowance) for piece in pieces):
        finder, at = Finder(within_the_limit(text)), 0
        while match := WORD.search(text, at):
            has_ended = has_ended or "\n" in text[at : match.start()]
            if has_ended and not is_told:
                traps.append(Problem(finder.place(*match.span()), *_ENDED, "broken-command"))
                is_told = True
            if bare := _BARE_JSON.match(text, match.start()):
                at = _end_of_json(text, bare.end())
                traps.append(Problem(finder.place(match.start(), at), *_MANGLED, "mangled-value"))
                yield finder.part(match.start(), at)
            else:
                at = match.end()
                if _BRACES_WITH_A_COMMA.match(match[0]):  # the shell expands them, whatever is escaped inside
                    traps.append(Problem(finder.place(*match.span()), *_MANGLED, "mangled-value"))
                yield from unquoted(match, finder)
        has_ended = has_ended or "\n" in text[at:]


def _expanded(piece: Scalar, env: Variables, allowance: Allowance) -> Scalar:
    def value(match: re.Match[str]) -> str:
        name = match[1] or match[2]
        found = env.get(name, unresolved(f"${name}")) if name else unresolved(match[0]) if match[3] else match[0]
        allowance.spend(len(found))
        return found

    return Scalar.at(piece.place, _VARIABLE.sub(value, piece))


def _end_of_json(text: str, start: int) -> int:
    try:
        return json.JSONDecoder().raw_decode(text, start)[1]
    except (ValueError, RecursionError):
        return len(text)
