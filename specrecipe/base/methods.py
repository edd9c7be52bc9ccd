"""The speculative methods, and how they differ. The facts of each vLLM release say which methods it has."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Method:
    name: str
    # What it drafts from: earlier text, with no weights; or the target's tokens, last hidden state or inner layers.
    reads: Literal["text", "tokens", "last layer", "inner layers"] | None = None
    common: bool = False  # offered in messages and in editors
    in_blocks: bool = False  # drafts a whole proposal in one pass
    built_in: bool = False  # the target's own checkpoint may hold the drafter
    class_prefix: str = ""  # vLLM puts it before the drafter's architecture to find the class
    name_hint: str = ""  # vLLM infers the method from this word in a drafter's name
    inherits_backend: bool = False  # its drafter takes the target's attention backend
    may_stay_on_one_gpu: bool = False  # otherwise its drafter is always split as the target is
    matches_ngrams: bool = False
    remembers_answers: bool = False  # so a repeated prompt is accepted whole
    default_length: int | None = None  # vLLM's, where no checkpoint suggests one
    own_options: tuple[str, ...] = ()  # speculative keys that vLLM refuses with methods that do not list them

    def __str__(self) -> str:
        return self.name

    @property
    def looks_up(self) -> bool:
        """It has no drafter, and copies its drafts from earlier text. On new text it may propose nothing."""
        return self.reads == "text"

    @property
    def loads_weights(self) -> bool:
        return self.reads not in (None, "text")

    @property
    def reads_hidden_states(self) -> bool:
        return self.reads in ("last layer", "inner layers")

    @property
    def reads_inner_layers(self) -> bool:
        return self.reads == "inner layers"


METHODS: dict[str, Method] = {}


def _row(method: Method) -> Method:
    return METHODS.setdefault(method.name, method)


def method_named(name: str) -> Method:
    """A plugin's method has no known traits."""
    return METHODS.get(name) or Method(name)


_HEAD = "draft_lm_head_quantization"

# fmt: off
MTP = _row(Method("mtp", "last layer", common=True, built_in=True, default_length=1, inherits_backend=True,
                  own_options=(_HEAD, "index_share_for_mtp_iteration")))
EAGLE = _row(Method("eagle", "last layer", class_prefix="Eagle", name_hint="eagle-", inherits_backend=True,
                    own_options=(_HEAD,)))
EAGLE3 = _row(Method("eagle3", "inner layers", common=True, class_prefix="Eagle3", name_hint="eagle3",
                     inherits_backend=True, own_options=(_HEAD,)))
DFLASH = _row(Method("dflash", "inner layers", common=True, in_blocks=True, class_prefix="DFlash", name_hint="dflash",
                     own_options=("xpress_topc",)))
DSPARK = _row(Method("dspark", "inner layers", common=True, in_blocks=True, built_in=True, name_hint="dspark",
                     may_stay_on_one_gpu=True, own_options=(_HEAD, "dspark_draft_topk")))
DFLY = _row(Method("dfly", "inner layers", in_blocks=True, built_in=True))
DRAFT_MODEL = _row(Method("draft_model", "tokens", common=True, inherits_backend=True, may_stay_on_one_gpu=True))
NGRAM = _row(Method("ngram", "text", common=True, matches_ngrams=True))
_row(Method("ngram_gpu", "text", matches_ngrams=True))
SUFFIX = _row(Method("suffix", "text", common=True, remembers_answers=True, default_length=8))
NONE = _row(Method("none", common=True))
# fmt: on
