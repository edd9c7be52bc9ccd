"""What a rule looks at: the Plan, under short names, and the keys that a finding can point at."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from specrecipe.facts.releases import Architecture
from specrecipe.plan import Plan
from specrecipe.recipe.patches import DELETE, DIRECTIVE
from specrecipe.recipe.sections.kubernetes_names import SERVER_CONTAINER
from specrecipe.recipe.sections.kubernetes_patches import containers_in
from specrecipe.recipe.source import Route, value_at
from specrecipe.sources.host import Host

METHOD = ("speculation", "method")
DRAFTER = ("speculation", "drafter")
LENGTH = ("speculation", "proposal_length")
OPTIONS = ("speculation", "options")
MODEL = ("target", "model")
CONTEXT = ("target", "max_model_len")
ARGS = ("vllm", "args")
ENV = ("vllm", "env")
POD_PATCH = ("kubernetes", "pod_patch")
POD_SPEC = (*POD_PATCH, "spec")
SERVICE_PATCH = ("kubernetes", "service", "patch")


class Subject:
    def __init__(self, plan: Plan, host: Host | None = None, *, hides_flags: bool = False) -> None:
        """`host` and `hides_flags` are for a server that is linted in place."""
        self.host, self.hides_flags = host, hides_flags
        self.plan, self.loaded, self.recipe = plan, plan.loaded, plan.recipe
        self.hardware, self.gpu, self.args, self.env = plan.hardware, plan.gpu, plan.args, plan.env
        if plan.kubernetes.pod_patch:  # a value that only the cluster knows is treated as empty
            self.env = plan.env | {name: value or "" for name, value in plan.pod.patched_env.items()}
        self.release, self.image, self.has = plan.runtime.release, plan.runtime.image, plan.runtime.has
        speculator = plan.speculator
        self.method, self.length, self.options = speculator.method, speculator.length, speculator.options
        self.option_on, self.option_integer = speculator.option_on, speculator.option_integer
        self.names_drafter = speculator.named is not None
        self.target = plan.target.facts
        self.drafter = speculator.drafter.facts if speculator.drafter else None
        self.drafting_checkpoint = plan.drafting_checkpoint
        self.context = plan.context.asked
        self.target_class: Architecture | None = None
        if self.target and self.args.text("model-impl") in (None, "auto", "vllm"):
            self.target_class = self.release.architectures.get(self.target.architecture or "")

    @property
    def vllm(self) -> str:
        return f"vLLM {self.release.version}"

    @property
    def attention_backend(self) -> str | None:
        """The backend that the recipe pins for the target."""
        name = self.args.text("attention-backend") or self.args.mapping("attention-config").get("backend") or "auto"
        return None if str(name).upper() in ("AUTO", "NONE") else str(name).upper()

    @cached_property
    def patched_pod(self) -> dict[str, Any] | None:
        """The spec of the server's pod after patching, or None if there is no patch."""
        if not self.plan.kubernetes.pod_patch:
            return None
        from specrecipe.render.kubernetes.server_template import without_gate  # slow to load, and seldom needed

        return dict(without_gate(self.plan)["spec"])

    def patch_items(self, *lists: str) -> Iterator[tuple[Route, dict[str, Any]]]:
        """The items that the patch gives for these lists of the pod's spec."""
        for name in lists:
            for index, item in enumerate(value_at(self.plan.kubernetes.pod_patch, ("spec", name)) or ()):
                if item.get(DIRECTIVE) != DELETE:
                    yield (*POD_SPEC, name, index), item

    def variable_route(self, name: str) -> Route:
        for route, container in containers_in(self.plan.kubernetes.pod_patch, SERVER_CONTAINER):
            for index, variable in enumerate(container.get("env") or ()):
                if variable["name"] == name:
                    return (*POD_PATCH, *route, "env", index)
        return (*ENV, name)

    def flag_route(self, name: str) -> Route:
        """The key that gives the flag, however it is spelt."""
        return (*ARGS, self.args.by_name[name][-1].key) if name in self.args.by_name else ARGS

    def option_route(self, name: str) -> Route:
        written = (key for key in self.recipe.speculation.options if key.replace("-", "_") == name)
        return (*OPTIONS, next(written, name))

    def variable_on(self, name: str) -> bool:
        return self.env.get(name, "").strip().lower() in ("1", "true")
