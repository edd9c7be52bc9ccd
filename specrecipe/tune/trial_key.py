"""The key that trials are saved under. It changes with anything that could change a result, and with nothing else."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from specrecipe.base.settings import Deployment
from specrecipe.plan import Plan
from specrecipe.plan.smoke import smoke_settings

LOCAL = "local"
# The fields that trial format 1 began with. Never add to these: a later field counts only where it differs from
# its default, so that the keys of saved trials stay as they are.
_FIRST_FIELDS = {
    "settings": "deployment served_name load limits min_known_answers max_model_len max_batch_size max_rounds skip "
    "long_prompt_tokens tie_margin stall_timeout",
    "deployment": "model version gpu revision image layout arguments env speculation",
    "speculation": "method proposal_length drafter revision schedule options",
    "load": "workload workload_digest requests max_tokens concurrency request",
    "pod": "namespace replicas rollout startup_timeout labels image_mirror offline secrets cache volumes placement "
    "resources security network_policy monitoring alerts",
    "secrets": "hub_token api_key image_pull",
    "hub_token": "name key",
    "api_key": "name key",
    "cache": "claim",
    "volumes": "claim path sub_path read_only",
    "placement": "gpu_resource match_device_id node_selector tolerations",
    "tolerations": "key operator value effect",
    "resources": "cpu memory shared_memory",
    "security": "profile user groups",
    "network_policy": "allow",
    "allow": "namespace labels",
    "alerts": "min_accepted_length max_decay min_drafts runbook_url",
}
_UNSEEN_BY_A_TRIAL = (
    "gate",
    "smoke_job",
    "server_labels",
    "selector",
    "service",
    "route",
    "autoscale",
    "disruption_budget",
)


def trial_key(plan: Plan, place: str) -> str:
    """`place` says where the servers run: on this machine, or on which cluster."""
    plan = plan.beside_its_recipe()
    return _digest(plan, place, plan.argv, {})


def key_as_written(plan: Plan, place: str, saved: Deployment) -> str:
    """Return the key that the first release gave this trial.

    That release spelt flags as the recipe does, and masked different values. The key includes the command and its
    environment, so the saved record of them can be used unchanged.
    """
    plan = plan.beside_its_recipe()
    return _digest(plan, place, plan.argv_with(plan.recipe.vllm.args), {"arguments": saved.arguments, "env": saved.env})


def _digest(plan: Plan, place: str, argv: list[str], recorded: dict[str, Any]) -> str:
    settings = _stated("settings", smoke_settings(plan))
    settings["deployment"] |= recorded
    del settings["deployment"]["name"]
    settings.pop("traits", None)  # they follow from the command
    facts = {
        "place": place,
        "argv": argv,
        "env": plan.env,
        "settings": settings,
        "files": sorted(map(_stamp, _local_files(plan, argv))),
        "pod": _pod(plan) if place != LOCAL else None,
    }
    return hashlib.sha256(json.dumps(facts, sort_keys=True, default=str).encode()).hexdigest()[:16]


def _pod(plan: Plan) -> dict[str, Any]:
    return {key: value for key, value in _stated("pod", plan.kubernetes).items() if key not in _UNSEEN_BY_A_TRIAL}


def _stated(field: str, value: Any) -> Any:
    if isinstance(value, BaseModel):
        first, changed = _FIRST_FIELDS.get(field, "").split(), value.model_dump(exclude_defaults=True)
        return {name: _stated(name, item) for name, item in value if name in first or name in changed}
    if isinstance(value, dict):
        return {str(key): _stated(field, item) for key, item in value.items()}
    return [_stated(field, item) for item in value] if isinstance(value, list | tuple) else value


_CHECKPOINT_FILES = (".safetensors", ".bin", ".pt", ".gguf", ".json", ".jinja", ".py")


def _local_files(plan: Plan, argv: list[str]) -> list[Path]:
    """List the files whose contents matter. A retrained drafter or an edited chat template keeps its path."""
    named = [plan.workdir / word for word in argv[2:]]
    checkpoints = [path for folder in plan.folders for path in (plan.workdir / folder).glob("*")]
    files = [*named, *(path for path in checkpoints if path.suffix in _CHECKPOINT_FILES)]
    return [path for path in files if os.path.isfile(path)]  # noqa: PTH113 (Path.is_file raises on an overlong name)


def _stamp(path: Path) -> str:
    status = path.stat()
    return f"{path.name} {status.st_size} {status.st_mtime_ns}"
