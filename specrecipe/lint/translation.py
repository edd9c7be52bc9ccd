"""Rewording findings for manifests and scripts, which have vLLM flags in place of recipe keys."""

import re

from specrecipe.facts.releases import latest_version, release_for
from specrecipe.recipe.sections.speculation import TYPED_OPTIONS
from specrecipe.recipe.sections.vllm import TYPED_FLAGS

RECIPE_KEY = re.compile(
    r"(?<![\w/.-])(?:(?:target|speculation|hardware|vllm|kubernetes|smoke)\.[a-z_]+(?![\w/-])|(?<!'s )recipe\b(?!s))"
)
_FLAG_OF_KEY = {key: flag for flag, key in reversed(TYPED_FLAGS.items()) if key.startswith(("target.", "hardware."))}
_FLAG_OF_KEY |= {key.partition(".")[2]: flag for key, flag in _FLAG_OF_KEY.items() if "_" in key}
_OPTION_OF_KEY = {f"speculation.{key}": option for option, key in TYPED_OPTIONS.items()}
_FLAG_KEY = re.compile(rf"(?<![\w.-])`?({'|'.join(map(re.escape, _FLAG_OF_KEY))})\b`?(?:: (\d+))?")
_OPTION_KEY = re.compile(rf"`?({'|'.join(map(re.escape, _OPTION_OF_KEY))})\b`?")
_BARE_NAME = re.compile(r"(?<= )[a-z]+(?:-[a-z0-9]+)+(?=[ .,?]|$)")
_WORDING = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"`(vllm|speculation|hardware)\.([\w.-]+)`", r"\1.\2"),
        (r"(?:--)?([a-z][\w-]*): (\S+) in vllm\.args", r"--\1 \2"),
        (r"(?:--)?([a-z][\w]*-[\w-]*) in vllm\.args", r"--\1"),
        (r"vllm\.args\.([\w-]+)", r"--\1"),
        (r" in vllm\.(?:env|args)\b|vllm\.env\.", ""),
        (r"\b([A-Z][A-Z_]+): (\d)", r"\1=\2"),
        (r"(\w+): (\w+) in speculation\.options", r'"\1": "\2" in --speculative-config'),
        (r"speculation\.options\.(\w+)", r'"\1" in --speculative-config'),
        (r"speculation\.options", "--speculative-config"),
        (r"\bmethod: (\w+)", r'"method": "\1"'),
        (r"the option (\w+)", r'"\1"'),
        (r"\bproposal_length\b", "num_speculative_tokens"),
        (r"Run `specrecipe lock`, or set (\"revision\".*)", r"Set \1"),
        (r"Run `specrecipe lock`(?!, and commit)", "Pass --online, or run `specrecipe lock` on this file"),
        (r"kubernetes\.replicas", "more replicas"),
        (r"raise vllm\.version", "run that release"),
        (r"[Rr]emove vllm\.image to run", "run"),
        (r"Remove vllm\.image: the default is the official image for this hardware", "Run vllm/vllm-openai-rocm"),
        (r"Keep vllm\.version at", "If its tag does not say, pass --vllm-version with"),
        (r", or run the official image of vllm\.version", ""),
        (r"hardware\.gpu is (\w+)", "this server is meant for AMD GPUs"),
        (
            r"Name a Secret in kubernetes\.secrets.*",
            "Supply it from a Secret, or from a variable that is set elsewhere.",
        ),
        (
            r"Give it to the pod from a Secret, with .*",
            "Supply it from a Secret, or from a variable that is set elsewhere.",
        ),
        (
            r"Set kubernetes\.cache\.claim, or point (.*?) at a volume\..*",
            r"Mount a volume that holds them, and point \1 at it.",
        ),
        (r"Write it as a YAML mapping\.", """Write it as JSON, as in '{"key": 1}'."""),
        (r"Write '([\w-]+): VALUE'\.", r"Write --\1 VALUE."),
        (r"Write the value in place of true\.|Give it a value, or write null to leave it out\.", "Give it a value."),
        (r"Write true or false\.", "Give it no value."),
        (r"Write it in full: ", "Write it in full: --"),
        (r"(?<!'s )\b([Tt])(?:he|his) recipe\b(?!s)", r"\1he command"),
    )
]


def translated(text: str, spellings: dict[str, str]) -> str:
    """`spellings` maps a flag to the key that this kind of file uses for it, if it has one."""

    def flag(match: re.Match[str]) -> str:
        name = _FLAG_OF_KEY[match[1]]
        spelt = spellings.get(name, f"--{name}")
        return spelt + (f"{': ' if name in spellings else ' '}{match[2]}" if match[2] else "")

    text = _OPTION_KEY.sub(lambda match: f'"{_OPTION_OF_KEY[match[1]]}" in --speculative-config', text)
    for pattern, replacement in _WORDING:
        text = pattern.sub(replacement, text)
    return _FLAG_KEY.sub(flag, text)


def translated_remedy(remedy: str, spellings: dict[str, str]) -> str:
    """Translate a remedy, and drop any sentence that applies only to a recipe."""

    def flag(match: re.Match[str]) -> str:
        is_a_flag = match[0] in release_for(latest_version()).flags
        return spellings.get(match[0], f"--{match[0]}") if is_a_flag else match[0]

    sentences = re.split(r"(?<=[.?]) (?=[A-Z`])", _BARE_NAME.sub(flag, translated(remedy, spellings)))
    return " ".join(sentence for sentence in sentences if not RECIPE_KEY.search(sentence))
