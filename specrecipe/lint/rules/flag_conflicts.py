"""Flags that are each valid, and that vLLM refuses together."""

from collections.abc import Iterator

from specrecipe.base.limits import LIMITS
from specrecipe.base.methods import (
    METHODS,
    NONE,
)
from specrecipe.facts.features import Feature
from specrecipe.lint.rule import Fault, rule
from specrecipe.lint.subject import Subject

NEEDS = {
    "enable-auto-tool-choice": "tool-call-parser",
    "enable-log-outputs": "enable-log-requests",
    "collect-detailed-traces": "otlp-traces-endpoint",
    "checkpoint-prepare-on-startup": "enable-sleep-mode",
    "data-parallel-hybrid-lb": "data-parallel-size-local",
    "enable-eplb": "enable-expert-parallel",
    "enable-elastic-ep": "enable-eplb",
}
EXCLUDES = {"enable-per-request-metrics": "disable-log-stats", "data-parallel-hybrid-lb": "data-parallel-external-lb"}
SAME_AS_KEY = {
    "attention-backend": ("attention-config", "backend"),
    "cudagraph-capture-sizes": ("compilation-config", "cudagraph_capture_sizes"),
    "max-cudagraph-capture-size": ("compilation-config", "max_cudagraph_capture_size"),
}
_FLOAT_TYPES = {"half": "float16", "float": "float32"}


@rule(
    "flag-conflict",
    "error",
    "A flag needs or excludes another, or does not suit the target.",
    source="vllm/engine/arg_utils.py and vllm/config/",
    by_release=True,
)
def flag_conflict(subject: Subject) -> Iterator[Fault]:
    """vLLM checks these combinations one at a time as it starts, so finding each one costs a deployment."""
    args = subject.args
    if not args.all:
        return
    for flag, needed in NEEDS.items():
        if args.switch(flag) and not args.switch(needed):
            yield Fault(subject.flag_route(flag), f"--{flag} needs --{needed}.", f"Set {needed} too, or remove this.")
    for flag, other in EXCLUDES.items():
        if args.switch(flag) and args.switch(other):
            yield Fault(subject.flag_route(flag), f"--{flag} cannot be used with --{other}.", "Remove one of them.")
    for flag, (json_flag, key) in SAME_AS_KEY.items():
        if flag in args and args.mapping(json_flag).get(key) not in (None, "auto"):
            yield Fault(
                subject.flag_route(flag),
                f"--{flag} and {key} in --{json_flag} set the same thing.",
                "Remove one of them.",
            )
    for flag, message, remedy in _misfits(subject):
        yield Fault(subject.flag_route(flag), message, remedy)


def _misfits(subject: Subject) -> Iterator[tuple[str, str, str]]:
    args, target = subject.args, subject.target
    if args.switch("enable-expert-parallel") and target and target.lacks("experts") and target.full_layers:
        yield (
            "enable-expert-parallel",
            f"{target.model} is a dense model, so it cannot use expert parallelism.",
            "Remove the flag.",
        )
    if args.switch("enable-eplb") and subject.hardware.tensor_parallel * subject.hardware.data_parallel == 1:
        yield (
            "enable-eplb",
            "Expert load balancing needs more than one GPU.",
            "Remove the flag, or raise hardware.tensor_parallel.",
        )
    if args.switch("enable-lora") and subject.target_class and not subject.target_class.lora:
        yield "enable-lora", f"{subject.target_class.name} has no LoRA support in {subject.vllm}.", "Remove the flag."
    cache, dtype = args.text("kv-cache-dtype"), args.text("dtype") or "auto"
    dtype = ((target and target.dtype) or "") if dtype == "auto" else _FLOAT_TYPES.get(dtype, dtype)
    if {cache, dtype} == {"float16", "bfloat16"} and subject.has(Feature.CHECKS_CACHE_DTYPE):
        yield "kv-cache-dtype", f"A {cache} cache cannot serve a {dtype} model.", "Write auto, or an 8-bit type."


@rule(
    "flag-against-speculation",
    "error",
    "A flag cannot be used with these speculation settings.",
    source="vllm/config/vllm.py",
    by_release=True,
)
def flag_against_speculation(subject: Subject) -> Iterator[Fault]:
    """`kv-sharing-fast-prefill` skips the hidden states that most drafters read. Watermarking needs the token
    probabilities of a drafter.
    """
    args = subject.args
    if subject.method is NONE:
        return
    if args.switch("kv-sharing-fast-prefill") and subject.method.reads_hidden_states:
        message = f"Fast prefill skips hidden states that {subject.method} drafts from."
        yield Fault(subject.flag_route("kv-sharing-fast-prefill"), message, "Remove the flag.")
    if "watermark-config" in args and (obstacle := _watermark_obstacle(subject)):
        yield Fault(
            subject.flag_route("watermark-config"),
            f"Watermarking with speculative decoding needs {obstacle}.",
            "Set that, or remove the flag.",
        )


def _watermark_obstacle(subject: Subject) -> str | None:
    watermark = subject.args.mapping("watermark-config")
    if not subject.method.reads_hidden_states:
        return f"one of the methods {', '.join(name for name, each in METHODS.items() if each.reads_hidden_states)}"
    if subject.options.get("draft_sample_method") != "probabilistic":
        return "the option draft_sample_method: probabilistic"
    if subject.options.get("rejection_sample_method", "standard") != "standard":
        return "the option rejection_sample_method: standard"
    if watermark.get("algorithm") != "dual_key_gumbel" and not watermark.get("allow_target_only_watermarking"):
        return "algorithm: dual_key_gumbel, or allow_target_only_watermarking"
    return None


@rule(
    "statistics-disabled",
    "error",
    "The smoke test has a floor on acceptance, but vLLM's statistics are turned off.",
    source="vllm/v1/engine/async_llm.py",
)
def statistics_disabled(subject: Subject) -> Iterator[Fault]:
    """With `disable-log-stats`, vLLM counts no drafts, so the smoke test cannot check acceptance. Without a floor on
    acceptance this is a warning, because nothing would show it if drafts stopped being accepted.
    """
    if subject.method is not NONE and subject.args.switch("disable-log-stats"):
        has_floor = any(LIMITS[key].measures == "acceptance" for key in subject.plan.smoke.limits())
        yield Fault(
            subject.flag_route("disable-log-stats"),
            "vLLM will count no drafts, so acceptance cannot be measured.",
            "Remove the flag.",
            None if has_floor else "warning",
        )
