"""What a rule looks at: the Plan, under short names, and the keys that a finding can point at."""

from specrecipe.facts.releases import Architecture
from specrecipe.plan import Plan
from specrecipe.recipe.source import Route

METHOD = ("speculation", "method")
DRAFTER = ("speculation", "drafter")
LENGTH = ("speculation", "proposal_length")
OPTIONS = ("speculation", "options")
MODEL = ("target", "model")
CONTEXT = ("target", "max_model_len")
ARGS = ("vllm", "args")
ENV = ("vllm", "env")


class Subject:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.loaded, self.recipe = plan, plan.loaded, plan.recipe
        self.hardware, self.gpu, self.args, self.env = plan.hardware, plan.gpu, plan.args, plan.env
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

    def flag_route(self, name: str) -> Route:
        """The key that gives the flag, however it is spelt."""
        return (*ARGS, self.args.by_name[name][-1].key) if name in self.args.by_name else ARGS

    def option_route(self, name: str) -> Route:
        written = (key for key in self.recipe.speculation.options if key.replace("-", "_") == name)
        return (*OPTIONS, next(written, name))

    def variable_on(self, name: str) -> bool:
        return self.env.get(name, "").strip().lower() in ("1", "true")
