"""Finding the one command that starts vLLM, inside whatever wraps it: env, sudo, sh -c, docker run."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from specrecipe.base.errors import SpecrecipeError
from specrecipe.base.sizes import MAX_NESTED_SHELLS
from specrecipe.recipe.source import Scalar
from specrecipe.sources.invocation import Invocation, Variables, unresolved

_SHELLS = ("sh", "bash", "zsh", "dash")
_WRAPPERS = ("exec", "env", "sudo", "nohup", "setsid", "time", "timeout", "stdbuf", "numactl", "taskset", "uv", "uvx")
_ENGINES = ("docker", "podman", "nerdctl")
_ENGINE_SWITCHES = re.compile(
    r"-[ditPq]+|--(rm|detach|interactive|tty|privileged|init|read-only|publish-all|quiet|replace|no-healthcheck)"
)
_NAMED_AT_MOST = 10


def from_shell_text(text: Scalar, env: Variables, depth: int = 0) -> Invocation | None:
    from specrecipe.sources.shell import Shell  # its parser is loaded only for shell text

    shell = Shell(env)
    found: dict[int, Invocation] = {}
    others = []
    for command in shell.commands(text):
        if invocation := from_words(command.words, command.env, depth):
            if found:
                message = f"Lines {next(iter(found))} and {command.line} both start vLLM."
                raise SpecrecipeError(message, "Import one command at a time.")
            found[command.line] = invocation
        elif command.words[0].startswith("--"):
            raise SpecrecipeError(f"Line {command.line} starts with a flag.", "End the line above it with a backslash.")
        else:
            program = command.words[0] if re.fullmatch(r"[\w./\[-]{1,20}", command.words[0]) else "..."
            others.append(f"{program} (line {command.line})")
    for invocation in found.values():
        if others:
            invocation.notes.append(f"Other commands were neither run nor imported: {listed(others)}.")
        if idle := shell.without_effect:
            invocation.notes.append(f"Left out, since vLLM never sees what is not exported: {listed(idle)}.")
    return next(iter(found.values()), None)


def listed(names: list[str]) -> str:
    more = f" and {len(names) - _NAMED_AT_MOST} more" if len(names) > _NAMED_AT_MOST else ""
    return ", ".join(names[:_NAMED_AT_MOST]) + more


def from_words(words: list[Scalar], env: Variables, depth: int = 0) -> Invocation | None:
    if depth > MAX_NESTED_SHELLS:
        raise SpecrecipeError(f"Shells are nested past the limit of {MAX_NESTED_SHELLS}.", "Import the inner command.")
    env = dict(env)
    wrappers: list[str] = []
    for index, word in enumerate(words):
        if invocation := _started_by(word.rpartition("/")[2], words[index + 1 :], env, depth):
            if unusual := [wrapper for wrapper in wrappers if wrapper not in ("exec", "env")]:
                invocation.notes.append(f"Left out what wraps the command: {listed(unusual)}.")
            return invocation
        if word in _WRAPPERS:
            wrappers.append(word)
        elif not wrappers or word.rpartition("/")[2] in (*_SHELLS, *_ENGINES):
            break
        elif re.match(r"[A-Za-z_]\w*=", word):
            env.update([_name_and_value(word)])
    return None


def in_container(
    entrypoint: list[Scalar], arguments: list[Scalar], env: Variables, depth: int = 0
) -> Invocation | None:
    """vLLM's own images run `vllm serve` by themselves; with other images the arguments are the whole command."""
    whole = from_words([*entrypoint, *arguments], env, depth + 1)
    if whole or entrypoint or not arguments or arguments[0].rpartition("/")[2] in _SHELLS:
        return whole
    return Invocation(arguments[1:] if arguments[0] == "serve" else arguments, env)


def _started_by(program: str, rest: list[Scalar], env: Variables, depth: int) -> Invocation | None:
    if program == "vllm" and rest[:1] == ["serve"]:
        return Invocation(rest[1:], env)
    if program.startswith("python") and "-m" in rest[:3]:
        module, *arguments = rest[_after("-m", rest) :] or rest[-1:]
        if module == "vllm.entrypoints.openai.api_server":
            return Invocation(arguments, env, notes=[f"`python -m {module}` becomes `vllm serve`."])
        return _started_by("vllm", arguments, env, depth) if module == "vllm.entrypoints.cli.main" else None
    if program in _SHELLS:
        scripts = (script for flag, script in pairwise(rest) if re.fullmatch(r"-[a-z]*c[a-z]*", flag))
        script = next(scripts, None)
        return from_shell_text(script, env, depth + 1) if script else None
    if program in _ENGINES and "run" in rest[:2]:
        return _container_run(iter(rest[_after("run", rest) :]), env, depth)
    return None


def _container_run(words: Iterator[Scalar], outer_env: Variables, depth: int) -> Invocation | None:
    env, entrypoint, options, image = {}, [], [], None
    for word in words:
        if not word.startswith("-"):
            image = word
            break
        option, value = _engine_option(word, words)
        if option in ("-e", "--env"):
            name, text = _name_and_value(value)
            env[name] = text if "=" in value else outer_env.get(name, Scalar.at(value.place, unresolved(f"${name}")))
        elif option == "--entrypoint":
            entrypoint = [Scalar.at(value.place, part) for part in value.split()]
        else:
            options.append(option)
    invocation = in_container(entrypoint, list(words), env, depth)
    if invocation is None:
        return None
    invocation.image = image
    if options:
        names = listed(list(dict.fromkeys(options)))
        invocation.notes.append(f"Left out the container's options, since render writes its own: {names}.")
    if {"-v", "--volume", "--mount", "--env-file"}.intersection(options):
        invocation.notes.append("Mount what the command reads with kubernetes.volumes; an --env-file is not read.")
    return invocation


def _engine_option(word: Scalar, rest: Iterator[Scalar]) -> tuple[str, Scalar]:
    option, equals, value = word.partition("=")
    if _ENGINE_SWITCHES.fullmatch(option):
        return option, word
    if not word.startswith("--") and len(word) > 2:
        return word[:2], Scalar.at(word.place, word[2:].removeprefix("="))
    return option, Scalar.at(word.place, value) if equals else next(rest, word)


def _name_and_value(word: Scalar) -> tuple[str, Scalar]:
    name, _, value = word.partition("=")
    return name, Scalar.at(word.place, value)


def _after(wanted: str, words: Sequence[str]) -> int:
    return words.index(wanted) + 1
