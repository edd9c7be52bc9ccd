"""Lint beside vLLM's own selection of attention backends and its graph tables, on the same recipes."""

import json
from collections import Counter
from typing import NamedTuple

from specrecipe.lint import lint_loaded
from specrecipe.lint.backends import Backends
from specrecipe.lint.subject import Subject
from specrecipe.plan import build_plan
from specrecipe.recipe import load_recipe
from tests.lab.vllm import Case, Verdict
from tests.support.tiny_models import CONFIGS, write_model

SELECTION_RULES = {"unknown-backend", "unfit-backend", "cache-layout"}
# What lint may refuse although vLLM builds the models, and the line of vLLM where the harm comes later.
LATER_HARM = {
    "in the shuffled cache layout": ("v1/attention/backends/rocm_aiter_fa.py", "Shuffle KV cache layout is not supp"),
    "FLASH_ATTN has no kernels": ("v1/attention/backends/flash_attn.py", "FlashAttention version not detected"),
    "Adaptive verification cannot": ("v1/worker/gpu/spec_decode/adaptive_verification.py", "query lengths vary up to"),
    "needs AITER": ("model_executor/layers/sparse_attn_indexer.py", "indexer ROCm path requires AITER"),
}
BEYOND_SELECTION = "must be a multiple of group_size"  # a 4-bit cache refuses heads that its backend declares


class Trial(NamedTuple):
    subject: Subject
    findings: list
    verdict: Verdict

    @property
    def errors(self):
        return [finding for finding in self.findings if finding.severity == "error"]

    @property
    def declared_batch(self):
        written = self.subject.recipe
        return int(written.vllm.args.get("max-num-seqs") or max(written.smoke.concurrency))

    @property
    def outcome(self):
        if not self.verdict.ok:
            return f"refused by the {self.verdict.stage}"
        if self.errors:
            return "refused by lint alone"
        return "without a graph" if min(self.verdict.ungraphed or [1e9]) <= self.declared_batch else "sound"

    def disagreements(self):
        verdict, errors = self.verdict, self.errors
        if "cannot be combined with the prefill" in (verdict.error or ""):  # lint may only doubt such a mixture
            errors = [finding for finding in self.findings if finding.rule == "graph-sizes"]
        if not verdict.ok:
            if not any(error.rule in SELECTION_RULES or verdict.stage != "selection" for error in errors):
                yield f"lint misses {verdict.error}"
            return
        yield from (f"unfounded: {e.message}" for e in errors if not any(words in e.message for words in LATER_HARM))
        if BEYOND_SELECTION in (verdict.unbuilt or ""):
            return
        if verdict.unbuilt and not errors:
            yield f"vLLM could not build it: {verdict.unbuilt}"
        elif not errors:
            yield from self._on_backends()
            yield from self._on_graphs()

    def _on_backends(self):
        backends = Backends(self.subject)
        for role, stack in (("target", backends.target), ("drafter", backends.drafter)):
            expected = {backend.name for _, backend in backends.chosen(stack)} if stack else set()
            if not expected <= set(self.verdict.backends[role]):
                yield f"lint expects {expected} for the {role}, which got {self.verdict.backends[role]}"

    def _on_graphs(self):
        said = [finding for finding in self.findings if finding.rule == "batch-without-graph"]
        first = min(self.verdict.ungraphed, default=None)
        is_declared = self.outcome == "without a graph"
        expected = ["warning"] if is_declared else ["note"] if first and self.subject.length else []
        if [finding.severity for finding in said] != expected:
            yield f"graphs end before a batch of {first}, and lint says {said}"
        elif said and not said[0].message.startswith((f"Batches of {first} or", "With " if first == 1 else "\0")):
            yield f"graphs end before a batch of {first}, and lint says {said[0].message}"


def trial_of(lab, loaded):
    plan = build_plan(loaded)
    verdict = lab.judge({"case": Case(plan.argv[2:], plan.env, load=True)}, plan.hardware.gpu)["case"]
    return Trial(Subject(plan), lint_loaded(loaded), verdict)


def trials_of(lab, folder, recipes):
    for name in CONFIGS:
        write_model(folder / "models", name)
    for recipe in recipes:
        (folder / "recipe.yaml").write_text(json.dumps(recipe).replace("./models", str(folder / "models")))
        yield trial_of(lab, load_recipe(folder / "recipe.yaml"))


def disagreements(trials):
    print(f"\n{dict(Counter(trial.outcome for trial in trials))}")
    return [(" ".join(t.subject.plan.argv), t.subject.env, said) for t in trials for said in t.disagreements()]
