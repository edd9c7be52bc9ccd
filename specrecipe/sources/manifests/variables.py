"""vLLM's variables. Plain ones go to `vllm.env`, and those that the cluster fills in stay in the pod patch."""

import re

from specrecipe.recipe.source import MappingNode, value_at
from specrecipe.sources.invocation import SECRET_VARIABLES, is_unresolved, unresolved
from specrecipe.sources.manifests.draft import Draft, fits
from specrecipe.sources.manifests.environment import REFERENCE
from specrecipe.sources.manifests.nodes import mappings, plain, set_items


def take_variables(draft: Draft) -> None:
    staying, env = [], draft.invocation.env
    for name in [name for name, value in draft.invocation.inherited.items() if env.get(name) is value]:
        del env[name]
    for variable in mappings(draft.server, "env"):
        name, secret = variable["name"], value_at(variable, ("valueFrom", "secretKeyRef"))
        if secret and fits("secrets.api_key", secret):
            draft.invocation.secret_keys[unresolved(f"$({name})")] = plain(secret)
        if _needs_the_cluster(draft, variable):
            draft.invocation.env.pop(name, None)
            key = SECRET_VARIABLES.get(name)
            if not (key and draft.offer(f"secrets.{key}", secret, variable.place)):
                staying.append(variable)
    set_items(draft.server, "env", staying)


def _has_a_source(draft: Draft, names: set[str]) -> bool:
    return any(one["name"] in names and "valueFrom" in one for one in mappings(draft.server, "env"))


def _needs_the_cluster(draft: Draft, variable: MappingNode) -> bool:
    if "valueFrom" in variable or not re.fullmatch(r"[A-Za-z_]\w*", variable["name"]):
        return True
    env = draft.invocation.env
    referred = set(filter(None, REFERENCE.findall(variable.get("value", ""))))
    may_come_from_elsewhere = ("envFrom" in draft.server or _has_a_source(draft, referred)) and referred - env.keys()
    return bool(referred and (is_unresolved(env.get(variable["name"], "")) or may_come_from_elsewhere))
