"""Finding the commands that start vLLM, inside whatever wraps them: env, srun, sh -c, docker run."""

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from specrecipe.base.sizes import MAX_NESTED_SHELLS, MAX_SERVERS
from specrecipe.facts.images import image_of
from specrecipe.recipe.source import Location, Problem, Scalar
from specrecipe.sources import slurm
from specrecipe.sources.allowance import Allowance, OverLimitError
from specrecipe.sources.containers import read_run
from specrecipe.sources.invocation import Invocation, Mounts, Unseen, Variables, is_unresolved, opaque
from specrecipe.sources.splitting import split_words

if TYPE_CHECKING:
    from specrecipe.sources.shell_doubts import Doubt

SHELLS = ("sh", "bash", "zsh", "dash")
_SILENT_WRAPPERS = ("exec", "env")
_WRAPPERS = {
    *_SILENT_WRAPPERS,
    *("sudo", "nohup", "setsid", "time", "timeout", "stdbuf", "numactl", "taskset", "nice", "ionice", "command"),
    *("uv", "uvx", "conda", "micromamba", "poetry", "tini", "dumb-init", "gosu", "opentelemetry-instrument"),
    *("srun", "mpirun", "apptainer", "singularity"),
}
_ENGINES = ("docker", "podman", "nerdctl")
_ONLY_MENTION = ("echo", "printf", "pkill", "pgrep", "grep", "log", "cat", "sed")
_STARTS_VLLM = re.compile(r"\bvllm serve\s+(?!--help|-h\b)\S")
_VLLM_FLAG = re.compile(r"--(spec(ulative)?[-_]|tensor[-_]parallel[-_]size|max[-_]model[-_]len|gpu[-_]memory)|-tp$")
_PROGRAM = re.compile(r"python[\d.]*|.*\.(py|sh)|sleep|tail|ray|vllm|pip|pytest|torchrun|lm[-_]eval|sglang")
_NAMED_AT_MOST = 10


class Scope(NamedTuple):
    env: Variables
    allowance: Allowance
    mounts: Mounts
    depth: int = 0

    def deeper(self) -> "Scope":
        if self.depth >= MAX_NESTED_SHELLS:
            raise OverLimitError(f"Shells are nested past the limit of {MAX_NESTED_SHELLS}.")
        return self._replace(depth=self.depth + 1)


def from_shell_text(text: Scalar, scope: Scope, arguments: Sequence[Scalar] = ()) -> list[Invocation]:
    from specrecipe.sources.shell import Shell  # its parser is loaded only for shell text

    shell = Shell(scope.env, scope.allowance, list(arguments))
    found: list[Invocation] = []
    latest: list[Invocation] = []
    others: list[str] = []
    sourced: list[Unseen] = []
    for command in shell.commands(text):
        first = command.words[0]
        if first in ("source", ".") and not command.words[-1].endswith(("activate", "conda.sh")):
            sourced = [*sourced[:2], Unseen(first.place, "the variables that this file sets", "", "variables")]
        if re.match(r"--|-[a-z]", first):
            message, remedy = "This line starts with a flag.", "End the line above it with a backslash."
            for invocation in latest:
                invocation.faults.append(Problem(first.place, message, remedy, "broken-command"))
                invocation.words += command.words
            continue
        latest = from_words(command.words, scope._replace(env=command.env))
        for invocation in latest:
            invocation.traps += map(_ended_early, command.breaks)
            invocation.unseen += [*sourced, *map(_may_differ, command.doubts)]
        found = within_limit([*found, *latest]) if latest else found
        if not latest:
            program = first if re.fullmatch(r"[\w./\[-]{1,20}", first) else "..."
            others.append(f"{program} (line {command.line})")
    for invocation in found:
        invocation.shell_variables = shell.assigned
        if others:
            invocation.notes.append(f"Other commands were neither run nor imported: {listed(others)}.")
        if idle := shell.without_effect:
            invocation.notes.append(
                f"Left out these variables, which are not exported and so never reach vLLM: {listed(idle)}."
            )
    return found


def _ended_early(place: Location) -> Problem:
    message = "The shell does not continue the command here, so the flags below do not reach vLLM."
    remedy = "Leave nothing after a backslash, and no comment between continued lines."
    if place.file.suffix != ".sh" and re.search(r"[:-] >[-+]?\s*\n", place.source.text[: place.start]):
        remedy += " In YAML, start such a block with '|', since '>' joins its lines."
    return Problem(place, message, remedy, "broken-command")


def _may_differ(doubt: "Doubt") -> Unseen:
    what = f"the other values that {doubt.name} may have, since the script's conditions and functions are not run"
    return Unseen(doubt.place, what, "", "flags")


def within_limit(servers: list[Invocation]) -> list[Invocation]:
    if len(servers) > MAX_SERVERS:
        raise OverLimitError(f"The file is over the limit of {MAX_SERVERS} servers.")
    return servers


def listed(names: list[str]) -> str:
    more = f" and {len(names) - _NAMED_AT_MOST} more" if len(names) > _NAMED_AT_MOST else ""
    return ", ".join(names[:_NAMED_AT_MOST]) + more


def from_words(words: list[Scalar], scope: Scope) -> list[Invocation]:
    scope = scope._replace(env=dict(scope.env))
    wrappers: list[str] = []
    for index, word in enumerate(words):
        program = word.rpartition("/")[2]
        if found := _started_by(words, index, scope):
            for invocation in found:
                slurm.take_options(invocation, words[:index] if "srun" in wrappers else [])
                _take_apptainers_image(invocation, words[:index])
                if unusual := [wrapper for wrapper in wrappers if wrapper not in _SILENT_WRAPPERS]:
                    invocation.notes.append(f"Left out the programs that wrap the command: {listed(unusual)}.")
            return found
        if program in _WRAPPERS:
            wrappers.append(program)
        elif program in (*SHELLS, *_ENGINES, "eval", *_ONLY_MENTION) or not wrappers:
            return [] if program in (*SHELLS, "eval", *_ONLY_MENTION) else list(_handed_on(word, words[index + 1 :]))
        elif re.match(r"[A-Za-z_]\w*=", word):
            name, _, value = word.partition("=")
            scope.env[name] = Scalar.at(word.place, value)
    return []


def _handed_on(program: Scalar, words: list[Scalar]) -> Iterator[Invocation]:
    """A vLLM command given to ssh, tmux, `docker exec` or the like. Each has its own quoting and environment."""
    if _STARTS_VLLM.search(" ".join(words)):
        what = "the vLLM command that this line hands to another program"
        yield opaque(program.place, what, "Put it in a script of its own.")


def _take_apptainers_image(invocation: Invocation, before: list[Scalar]) -> None:
    for word in before:
        if not invocation.image and (word.startswith("docker://") or word.endswith(".sif")):
            invocation.image = Scalar.at(word.place, word.removeprefix("docker://").lstrip("./"))


def in_container(
    image: Scalar | None, entrypoint: list[Scalar], arguments: list[Scalar], scope: Scope
) -> list[Invocation]:
    """vLLM's own images run `vllm serve` by themselves; with other images the arguments are the whole command."""
    facts = image_of(image or "")
    serves = bool(facts.platform) and "vllm-openai" in facts.repository and not entrypoint
    found = from_words([*entrypoint, *arguments], scope.deeper())
    if not found and entrypoint and _STARTS_VLLM.match(entrypoint[0]):
        found = from_words([*split_words(entrypoint[0]), *entrypoint[1:], *arguments], scope.deeper())
        message = "No shell splits this text into words, so all of it is used as the name of the program."
        for invocation in found:
            invocation.traps.append(
                Problem(entrypoint[0].place, message, "Make each word a separate list item.", "broken-command")
            )
    is_doubled = serves and arguments and (found or arguments[0] == "serve")
    if not (found or entrypoint) and arguments and not _is_program(arguments[0]):
        words = arguments[1:] if arguments[0] == "serve" else arguments
        is_guess = not serves and not any(map(_VLLM_FLAG.match, words))
        found = [Invocation(arguments[0].place, words, scope.env, is_guess=is_guess)]
    for invocation in found:
        invocation.image, invocation.mounts = invocation.image or image, invocation.mounts or scope.mounts
        if is_doubled:
            message = "The image starts `vllm serve` by itself, so these words become its arguments."
            remedy = "Begin with the model, or replace the image's entrypoint."
            invocation.traps.append(Problem(arguments[0].place, message, remedy, "broken-command"))
    return found


def _is_program(word: str) -> bool:
    name = word.rpartition("/")[2]
    return name in SHELLS or name in _WRAPPERS or bool(_PROGRAM.fullmatch(name))


def _started_by(words: list[Scalar], index: int, scope: Scope) -> list[Invocation]:
    word, following = words[index], words[index + 1 : index + 4]
    program = word.rpartition("/")[2]
    is_unknown = is_unresolved(word) and not index
    if (program == "vllm" or (is_unknown and "vllm" in word.lower())) and following[:1] == ["serve"]:
        return _served(word.place.through(following[0].place), words[index + 2 :], scope)
    if (program.startswith("python") or is_unknown) and "-m" in following:
        return _module_run(words[index + _after("-m", following) + 1 :], scope)
    if program == "eval" and following:
        script = Scalar.at(following[0].place.through(words[-1].place), " ".join(words[index + 1 :]))
        return from_shell_text(script, scope.deeper())
    if program in SHELLS:
        for at, one in enumerate(words[index + 1 :], index + 1):
            if re.fullmatch(r"-[a-z]*c[a-z]*", one) and words[at + 1 :]:
                return _script_and_more(words[at + 1], words[at + 2 :], scope.deeper())
            if isinstance(text := scope.mounts.get(one), Scalar):
                return from_shell_text(text, scope.deeper(), words[at + 1 :])
    elif (not index or word.endswith(".sh")) and isinstance(text := scope.mounts.get(word), Scalar):
        return from_shell_text(text, scope.deeper(), words[index + 1 :])
    if program in _ENGINES and "run" in following[:2] and following[0] != "compose":
        return _container_run(word, words[index + _after("run", following) + 1 :], scope)
    return []


def _script_and_more(script: Scalar, more: list[Scalar], scope: Scope) -> list[Invocation]:
    """After `sh -c`, one word is the script. The next is its name, and the rest are its arguments."""
    if not more or re.search(r"\$\{?[@*0-9]", script):
        return from_shell_text(script, scope, more[1:])
    is_split = len(script.split()) == 1
    found = from_words([script, *more], scope) if is_split else from_shell_text(script, scope)
    if is_split or re.match(r"--?\w", more[0]):
        message, remedy = (
            "The shell runs only the word after -c, and drops this one.",
            "Join the command and its flags into one string.",
        )
        for invocation in found:
            invocation.traps.append(Problem(more[0].place, message, remedy, "broken-command"))
            invocation.words += () if is_split else (word for one in more for word in split_words(one))
    return found


def _served(start: Location, words: list[Scalar], scope: Scope) -> list[Invocation]:
    only_helps = any(word.partition("=")[0] in ("--help", "-h") for word in words)
    return [] if only_helps else [Invocation(start, words, scope.env)]


def _module_run(words: list[Scalar], scope: Scope) -> list[Invocation]:
    if words[:2] == ["vllm.entrypoints.cli.main", "serve"]:
        return _served(words[0].place, words[2:], scope)
    if words[:1] != ["vllm.entrypoints.openai.api_server"]:
        return []
    found = _served(words[0].place, words[1:], scope)
    for invocation in found:
        invocation.notes.append(f"`python -m {words[0]}` becomes `vllm serve`.")
    return found


def _container_run(engine: Scalar, words: list[Scalar], scope: Scope) -> list[Invocation]:
    run = read_run(engine.place, words, scope.env)
    found = in_container(run.image, run.entrypoint, run.arguments, scope._replace(env=run.env, mounts=run.mounts))
    for invocation in found:
        run.describe(invocation)
    return found


def _after(wanted: str, words: Sequence[str]) -> int:
    return words.index(wanted) + 1
