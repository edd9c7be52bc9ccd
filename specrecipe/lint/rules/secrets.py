"""Secrets are referred to, never held."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from specrecipe.base.secrets import holds_secret, is_secret_name
from specrecipe.lint.arguments import ARGS, json_of
from specrecipe.lint.rule import Fault, rule
from specrecipe.lint.subject import ENV, OPTIONS, Subject
from specrecipe.recipe.source import Route, dotted

_TOKENIZER_TOKEN = re.compile(r"(^|[._])(bos|eos|pad|unk|sep|cls|stop|start|end|image|video|audio|think)_token$")
_NOT_A_SECRET = re.compile(r"/\S*|[01]?|true|false|none|empty", re.IGNORECASE)
_HEADER_NAME = re.compile(r"authorization|.*_headers", re.IGNORECASE)
_CREDENTIAL_IN_HEADER = re.compile(r"bearer|basic|key|token", re.IGNORECASE)


@rule("plain-secret", "error", "A secret is written in the recipe.", source="unsafe to deploy")
def plain_secret(subject: Subject) -> Iterator[Fault]:
    """It would reach version control, the manifests, `serve.sh` and anyone who can list pods. A secret is known by
    its key's name or by its form, and the finding never shows it.
    """
    recipe = subject.recipe
    sections: dict[Route, Mapping[str, Any]] = {
        ARGS: recipe.vllm.args,
        ENV: recipe.vllm.env,
        OPTIONS: recipe.speculation.options,
        ("smoke", "request"): recipe.smoke.request,
    }
    for section, values in sections.items():
        for name, value in values.items():
            for route in set(_secrets((*section, name), name, value)):
                yield Fault(route, f"{dotted(route)} holds a secret in plain text.", _remedy(name), hide_source=True)


def _secrets(route: Route, name: str, value: Any) -> Iterator[Route]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _secrets((*route, key), key, item)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _secrets(route, name, item)
    elif isinstance(value, str) and value.startswith("{") and isinstance(data := json_of(value), dict):
        yield from _secrets(route, name, data)
    elif not isinstance(value, bool | None) and _is_secret(name, str(value)):
        yield route


def _is_secret(name: str, text: str) -> bool:
    if holds_secret(text):
        return True
    if is_secret_name(name):
        return not (_TOKENIZER_TOKEN.search(name) or _NOT_A_SECRET.fullmatch(text))
    return bool(_HEADER_NAME.fullmatch(name) and _CREDENTIAL_IN_HEADER.search(text))


def _remedy(name: str) -> str:
    word = name.lower().replace("-", "_").removeprefix("vllm_")
    if word in ("hf_token", "hugging_face_hub_token"):
        where = "Name a Secret in kubernetes.secrets.hub_token, or export HF_TOKEN before serve.sh."
    elif word == "api_key":
        where = "Name a Secret in kubernetes.secrets.api_key, or export VLLM_API_KEY before serve.sh."
    else:
        where = "Give it to the pod from a Secret, with a Kustomize patch."
    return f"Remove it, and revoke it if it was committed. {where}"
