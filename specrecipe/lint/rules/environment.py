"""Rules that check `vllm.env` against the variables that the release reads."""

from collections.abc import Iterator

from specrecipe.base.secrets import is_secret
from specrecipe.lint.rule import Fault, rule
from specrecipe.lint.settings import did_you_mean, other_releases, wanted_of_word
from specrecipe.lint.subject import Subject
from specrecipe.recipe.values import shown

AITER = "VLLM_ROCM_USE_AITER"
MODEL_RUNNER = "VLLM_USE_V2_MODEL_RUNNER"
SUCCESSORS = {
    "VLLM_ATTENTION_BACKEND": "Set attention-backend in vllm.args instead.",
    "VLLM_USE_V1": "Remove it: V1 is the only engine.",
    MODEL_RUNNER: "Remove it: V2 is the only model runner.",
}


@rule(
    "unknown-variable",
    "warning",
    "The release does not read this VLLM_ variable.",
    source="validate_environ in vllm/platforms/interface.py",
    by_release=True,
)
def unknown_variable(subject: Subject) -> Iterator[Fault]:
    """vLLM logs one line and carries on, so a tuning variable can have no effect for months before anyone notices. This
    is an error if vLLM refuses to start, which it does for a few removed variables, and for any unknown one with
    `fail-on-environ-validation`.
    """
    release = subject.release
    for name, value in subject.env.items():
        if not name.startswith("VLLM_") or name in release.variables:
            continue
        remedy = (
            SUCCESSORS.get(name)
            or other_releases(name, release, lambda other: other.variables)
            or did_you_mean(name, release.variables, "Remove it.")
        )
        if name == MODEL_RUNNER:
            is_refused = value != "1"
        else:
            is_refused = name in release.refused_variables or bool(subject.args.switch("fail-on-environ-validation"))
        if is_refused:
            yield Fault(
                subject.variable_route(name), f"{subject.vllm} refuses to start with this {name}.", remedy, "error"
            )
        elif not _is_read_anyway(name, subject):
            yield Fault(
                subject.variable_route(name), f"{subject.vllm} does not read {name}, so it has no effect.", remedy
            )


def _is_read_anyway(name: str, subject: Subject) -> bool:
    is_for_rust = name.startswith("VLLM_RS_") and subject.variable_on("VLLM_USE_RUST_FRONTEND")
    return is_for_rust or name in subject.release.undeclared_variables


@rule("invalid-variable-value", "error", "A variable does not take this value.", source="vllm/envs.py", by_release=True)
def invalid_variable_value(subject: Subject) -> Iterator[Fault]:
    """An invalid number or choice stops the engine. vLLM may silently read a boolean value other than 1 or true as off,
    and lint reports that as a warning.
    """
    for name, value in subject.env.items():
        setting = subject.release.variables.get(name)
        if setting is None or not value or is_secret(name, value):
            continue
        if wanted := wanted_of_word(setting, value):
            yield Fault(subject.variable_route(name), f"{name} cannot be {shown(value)}.", f"It must be {wanted}.")
        elif setting.is_boolean and value.lower() in ("yes", "on", "y", "enabled"):
            yield Fault(
                subject.variable_route(name), f"vLLM may read {shown(value)} as off.", "Write true or 1.", "warning"
            )
    hip, cuda = (subject.env.get(f"{kind}_VISIBLE_DEVICES") for kind in ("HIP", "CUDA"))
    if subject.gpu and hip and cuda and hip != cuda:
        message = "HIP_VISIBLE_DEVICES and CUDA_VISIBLE_DEVICES differ, so vLLM fails on import."
        yield Fault(
            subject.variable_route("CUDA_VISIBLE_DEVICES"),
            message,
            "Remove both: a pod sees only the GPUs that it was given.",
        )


@rule("aiter-is-off", "warning", "An AITER feature is turned on, but AITER itself is off.", source="vllm/_aiter_ops.py")
def aiter_is_off(subject: Subject) -> Iterator[Fault]:
    """vLLM uses AITER's kernels only if `VLLM_ROCM_USE_AITER` is on. It is off by default, and the official image does
    not set it.
    """
    if not subject.gpu or subject.variable_on(AITER) or not (subject.image.is_official or AITER in subject.env):
        return
    for name in subject.env:
        if name.startswith(f"{AITER}_") and subject.variable_on(name) and name in subject.release.variables:
            yield Fault(
                subject.variable_route(name), f"{name} needs {AITER}, which is off.", f"Set {AITER}: 1, or remove this."
            )
