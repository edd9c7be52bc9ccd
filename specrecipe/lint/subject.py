"""What a rule looks at."""

from typing import Any

from specrecipe.base.methods import LOOKUP_METHODS
from specrecipe.facts.checkpoints import Checkpoint, drafter_of, target_of
from specrecipe.facts.gpus import GPUS
from specrecipe.facts.releases import Architecture, release_for
from specrecipe.lint.arguments import Arguments
from specrecipe.lint.images import image_of
from specrecipe.lint.settings import integer, truth
from specrecipe.plan import Plan
from specrecipe.recipe.source import Route

METHOD = ("speculation", "method")
DRAFTER = ("speculation", "drafter")
LENGTH = ("speculation", "proposal_length")
OPTIONS = ("speculation", "options")
MODEL = ("target", "model")
CONTEXT = ("target", "max_model_len")
ENV = ("vllm", "env")

BLOCK_METHODS = ("dflash", "dspark", "dfly")
AUX_STATE_METHODS = ("eagle3", *BLOCK_METHODS)
HIDDEN_STATE_METHODS = ("eagle", "mtp", *AUX_STATE_METHODS)
WEIGHTED_METHODS = ("draft_model", *HIDDEN_STATE_METHODS)

_CONTEXT_WORDS = ("rope", "position", "max_seq", "max_length")
_SHAPE_WORDS = ("architectures", "model_type", "layers", "hidden_size", "heads", "head_dim", "vocab", "quantization")


class Subject:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.loaded = plan.loaded
        self.recipe = recipe = plan.recipe
        self.hardware = recipe.hardware
        self.gpu = GPUS.get(recipe.hardware.gpu)  # None on a CPU
        self.env = recipe.vllm.env
        self.release = release_for(recipe.vllm.version)
        self.image = image_of(plan.image)
        self.args = Arguments(recipe.vllm.args, self.release)
        self.method = self.release.methods.get(recipe.speculation.method, recipe.speculation.method)
        self.length = recipe.speculation.proposal_length
        self.options: dict[str, Any] = {key.replace("-", "_"): v for key, v in recipe.speculation.options.items()}
        self.target = _as_overridden(target_of(plan.loaded), self.args)
        self.drafter = drafter_of(plan.loaded) if self.method not in LOOKUP_METHODS else None
        self.target_class: Architecture | None = None
        if self.target and self.args.text("model-impl") in (None, "auto", "vllm"):
            self.target_class = self.release.architectures.get(self.target.architecture or "")

    @property
    def release_is_certain(self) -> bool:
        """False where the server may differ from the release that the facts describe."""
        return self.release.version == self.recipe.vllm.version and self.image.is_official

    @property
    def vllm(self) -> str:
        return f"vLLM {self.release.version}"

    @property
    def names_drafter(self) -> bool:
        return self.recipe.speculation.drafter is not None

    @property
    def drafting_checkpoint(self) -> Checkpoint | None:
        """Where the drafter's config comes from: its own checkpoint, or the target's."""
        if self.method not in WEIGHTED_METHODS or "subfolder" in self.options:
            return None
        if self.names_drafter:
            return self.drafter
        return self.target if self.method in ("mtp", "dspark", "dfly") else None

    @property
    def context(self) -> int | None:
        """The context length that the server is asked for."""
        return self.recipe.target.stated_context or (self.target.context_length if self.target else None)

    @property
    def attention_backend(self) -> str | None:
        """The backend that the recipe pins for the target."""
        name = self.args.text("attention-backend") or self.args.mapping("attention-config").get("backend") or "auto"
        return None if str(name).upper() in ("AUTO", "NONE") else str(name).upper()

    def option_route(self, name: str) -> Route:
        written = (key for key in self.recipe.speculation.options if key.replace("-", "_") == name)
        return (*OPTIONS, next(written, name))

    def option_on(self, name: str) -> bool:
        return name in self.options and bool(truth(self.options[name]))

    def option_integer(self, name: str) -> int | None:
        return integer(self.options[name]) if name in self.options else None

    def variable_on(self, name: str) -> bool:
        return self.env.get(name, "").strip().lower() in ("1", "true")


def _as_overridden(target: Checkpoint | None, args: Arguments) -> Checkpoint | None:
    """Forget the facts that the recipe replaces, so that they are reported as not checked."""
    if target is None or "hf-config-path" in args:
        return None
    if "hf-overrides" not in args:
        return target
    overrides = args.mapping("hf-overrides")
    keys = " ".join([*overrides, *(key for part in overrides.values() if isinstance(part, dict) for key in part)])
    if any(word in keys for word in _SHAPE_WORDS):
        return None
    return target._replace(context_length=None) if any(word in keys for word in _CONTEXT_WORDS) else target
