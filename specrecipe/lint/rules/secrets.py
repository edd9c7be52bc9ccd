"""A recipe may refer to a secret, but must not contain one."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from specrecipe.base.secrets import has_secret, holds_secret, secrets_in
from specrecipe.lint.rule import Fault, rule
from specrecipe.lint.subject import ARGS, ENV, OPTIONS, POD_PATCH, SERVICE_PATCH, Subject
from specrecipe.recipe import Recipe
from specrecipe.recipe.patches import VARIABLE_REFERENCE
from specrecipe.recipe.source import Route, dotted


@rule("plain-secret", "error", "A secret is written in the recipe.", source="unsafe to deploy")
def plain_secret(subject: Subject) -> Iterator[Fault]:
    """The secret would end up in version control, in the manifests and in `serve.sh`, and anyone who can list pods
    could read it. Lint recognises a secret by the name of its key or by its form, and never shows it in a finding.
    """
    flag_names = {argument.key: argument.name for argument in subject.args.all if not argument.path}
    found = [
        ((*section, name, *below), flag_names.get(name, name))
        for section, values in _free_form_sections(subject.recipe).items()
        for name, value in values.items()
        for below in secrets_in(flag_names.get(name, name) if section == ARGS else name, value)
    ]
    found += [(route, "") for route, text in _free_texts(subject.recipe) if text and holds_secret(text)]
    site = subject.recipe.kubernetes
    found += [
        *_in_a_patch(site.pod_patch, POD_PATCH),
        *_in_a_patch(site.service.patch, SERVICE_PATCH),
    ]
    for route, name in found:
        yield Fault(route, f"{dotted(route)} holds a secret in plain text.", _remedy(name), hide_source=True)


def _free_form_sections(recipe: Recipe) -> dict[Route, Mapping[str, Any]]:
    return {
        ARGS: recipe.vllm.args,
        ENV: recipe.vllm.env,
        OPTIONS: recipe.speculation.options,
        ("smoke", "request"): recipe.smoke.request,
        **{("tune", "candidates", at, "options"): each.options for at, each in enumerate(recipe.tune.candidates)},
    }


def _in_a_patch(value: Any, route: Route, name: str = "") -> Iterator[tuple[Route, str]]:
    """Find the secrets in a patch.

    Kubernetes keys such as `secret` and `key` only refer to a secret, so they do not count. A variable is recognised by
    its `name`.
    """
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _in_a_patch(item, (*route, key), str(value.get("name")) if key == "value" else "")
    elif isinstance(value, list):
        for index, item in enumerate(value):
            flag = str(value[index - 1]) if index and not str(item).startswith("-") else ""
            yield from _in_a_patch(item, (*route, index), flag if re.fullmatch(r"--?[\w.-]+", flag) else "")
    elif isinstance(value, str) and has_secret(name, VARIABLE_REFERENCE.sub("", value)):
        yield route, name


def _free_texts(recipe: Recipe) -> Iterator[tuple[Route, str | None]]:
    """The recipe keys whose value is free text, and so could contain a URL or a token."""
    site = recipe.kubernetes
    yield ("target", "model"), recipe.target.model
    yield ("speculation", "drafter"), recipe.speculation.drafter
    yield ("kubernetes", "alerts", "runbook_url"), site.alerts.runbook_url
    yield ("kubernetes", "autoscale", "prometheus"), site.keda.prometheus if site.keda else None
    for name in ("labels", "server_labels", "selector"):
        yield from ((("kubernetes", name, key), value) for key, value in getattr(site, name).items())


def _remedy(name: str) -> str:
    word = name.lower().replace("-", "_").removeprefix("vllm_")
    if word in ("hf_token", "hugging_face_hub_token"):
        where = "Name a Secret in kubernetes.secrets.hub_token, or export HF_TOKEN before serve.sh."
    elif word == "api_key":
        where = "Name a Secret in kubernetes.secrets.api_key, or export VLLM_API_KEY before serve.sh."
    else:
        where = "Give it to the pod from a Secret, with a secretKeyRef in kubernetes.pod_patch."
    return f"Remove it, and revoke it if it was committed. {where}"
