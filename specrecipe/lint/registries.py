"""Names that vLLM's parser does not check, and that a plugin can add to."""

from collections.abc import Collection

from specrecipe.facts.releases import Release, Setting
from specrecipe.lint.settings import did_you_mean, other_releases
from specrecipe.lint.subject import Subject


def may_have_plugins(subject: Subject) -> bool:
    """The official image has no plugin that adds a name, but a mounted folder may have one."""
    return any(subject.env.get(name) for name in ("VLLM_PLUGINS", "PYTHONPATH"))


def _registered(flag: str, release: Release) -> Collection[str]:
    """The built-in values of a flag whose parser accepts any value. Empty if they are unknown."""
    registries = {
        "tool-call-parser": release.tool_call_parsers,
        "reasoning-parser": release.reasoning_parsers,
        "quantization": release.quantizations,
    }
    if flag in registries:
        return registries[flag]
    setting = release.flags.get(flag)
    return (setting.suggestions or setting.choices) if setting else ()


def is_unregistered(flag: str, word: str, release: Release) -> bool:
    known = _registered(flag, release)
    setting = release.flags.get(flag) or Setting(flag)
    read = word.lower().replace("-", "_") if setting.any_case else word.lower() if setting.lowered else word
    if not known or word in known or read in known:
        return False
    is_unset = (setting.nullable and word in ("", "None")) or (
        flag == "reasoning-parser" and word.lower() in ("", "none")
    )
    is_class_path = flag == "distributed-executor-backend" and "." in word
    return not (is_unset or is_class_path or setting.kind == "integer")


def registered_remedy(flag: str, word: str, release: Release) -> str:
    elsewhere = other_releases(word, release, lambda other: _registered(flag, other))
    return elsewhere or did_you_mean(word, _registered(flag, release), f"`vllm serve --help={flag}` lists them.")
