"""Judge observe's advice on published sweeps, with each sweep's target left out of the step costs.

    python benchmarks/observe_advice.py FILE.csv

The file is that of tune_replay.py. Each row becomes the /metrics text of a server, with the speculation counters alone.
An advised length is judged by the sweep's throughput there. Between two measured lengths that is interpolated, and the
figures `at_nearest` take the nearest measured length instead. The last line is JSON.
"""

import argparse
import csv
import json
from collections import defaultdict
from pathlib import Path
from statistics import median

import numpy as np

from specrecipe.base.methods import method_named
from specrecipe.facts.published import sweeps
from specrecipe.recipe.sections.speculation import method_name
from specrecipe.tune.observe.advice import LEAST_DRAFTS, advise
from specrecipe.tune.observe.lengths import Slopes
from specrecipe.tune.observe.pages import readings_in

MANY_DRAFTS = 100_000
SEEDS = 20


def read_sweeps(path):
    """Each sweep's throughput and acceptance by proposal length."""
    found = defaultdict(dict)
    with path.open(newline="", encoding="utf-8-sig") as file:
        for row in csv.DictReader(file):
            curve = [float(rate) for rate in row["per_position"].split(";")]
            found[row["target"], row["method"], row["drafter"], row["dataset"]][len(curve)] = (
                float(row["output_tok_s"]),
                curve,
            )
    return found


def page_of(curve, random):
    """Exact counts, or with `random` a draw of the fewest drafts that get advice."""
    drafts = LEAST_DRAFTS if random else MANY_DRAFTS
    luck = random.random(drafts) if random else (np.arange(drafts) + 0.5) / drafts
    accepted = [int((luck < rate).sum()) for rate in curve]
    totals = {"drafts": drafts, "draft_tokens": drafts * len(curve), "accepted_tokens": sum(accepted)}
    lines = [f"vllm:spec_decode_num_{name}_total {count}" for name, count in totals.items()]
    lines += [
        f'vllm:spec_decode_num_accepted_tokens_per_pos_total{{position="{at}"}} {n}' for at, n in enumerate(accepted)
    ]
    return "\n".join(lines)


def judge(measured, *, with_method, randoms=(None,)):
    shortened, at_nearest, lengthened, unjudged = [], [], [], 0
    for (target, label, *_), points in measured.items():
        method = method_named(method_name(label.split()[-1])) if with_method else None
        slopes = Slopes.published([pair for pair in sweeps() if pair.target != target], method)
        lengths = sorted(points)
        speeds = [points[length][0] for length in lengths]
        for speed, curve in points.values():
            for random in randoms:
                (reading,) = readings_in(page_of(curve, random), target)
                advice = advise([reading.counts], [], slopes)
                if not (new := advice.shorten_to or advice.longer_to_try):
                    continue
                if not lengths[0] <= new <= lengths[-1]:
                    unjudged += bool(advice.shorten_to)
                    continue
                (shortened if advice.shorten_to else lengthened).append(np.interp(new, lengths, speeds) / speed - 1)
                if advice.shorten_to:
                    nearest = min((each for each in lengths if each < len(curve)), key=lambda each: abs(each - new))
                    at_nearest.append(points[nearest][0] / speed - 1)
    return {
        "shorten": summary(shortened) | {"below_the_sweep": unjudged},
        "at_nearest": summary(at_nearest),
        "try_longer": summary(lengthened),
    }


def summary(gains):
    if not gains:
        return {"times": 0}
    figures = {
        "share_that_gained": np.mean(np.array(gains) > 0),
        "median_gain": median(gains),
        "worst_gain": min(gains),
    }
    return {"times": len(gains)} | {name: round(float(value), 4) for name, value in figures.items()}


def main():
    parser = argparse.ArgumentParser(description="Judge observe's advice on published sweeps.")
    parser.add_argument("file", type=Path)
    path = parser.parse_args().file
    try:
        measured = read_sweeps(path)
    except (OSError, KeyError, ValueError) as error:
        parser.error(f"cannot read sweeps from {path}: {error!r}")
    randoms = [np.random.default_rng(seed) for seed in range(SEEDS)]
    figures = {
        "without_method": judge(measured, with_method=False),
        "with_method": judge(measured, with_method=True),
        "fewest_drafts": judge(measured, with_method=False, randoms=randoms),
    }
    for case, kinds in figures.items():
        for kind, found in kinds.items():
            print(case, kind, *(f"{name} {value}" for name, value in found.items()), sep="  ")
    print(json.dumps({"servers": sum(map(len, measured.values())), **figures}))


if __name__ == "__main__":
    main()
