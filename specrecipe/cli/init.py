import os
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from specrecipe.author.init import Request, Starter, start_recipe
from specrecipe.base.errors import UsageError
from specrecipe.cli.options import complain, parsed_option
from specrecipe.facts.releases import latest_version
from specrecipe.files import write_atomically
from specrecipe.recipe.gpus import GPU_NAMES
from specrecipe.recipe.sections.hardware import gpu_name
from specrecipe.recipe.sections.speculation import method_name
from specrecipe.recipe.sections.vllm import release_name

_UNSAVED = Path("recipe.yaml")


def command(
    model: Annotated[
        str,
        typer.Argument(
            metavar="MODEL",
            help="A Hugging Face id, the address of the model's page, or a checkpoint folder. A model that "
            "specrecipe knows may be named in upper or lower case, and without its owner.",
        ),
    ],
    gpu: Annotated[
        str,
        typer.Option(
            "--gpu", metavar="GPU", help=f"The GPU model: one of {', '.join(GPU_NAMES)}. cpu is for trying things out."
        ),
    ],
    method: Annotated[
        str | None,
        typer.Option(
            "--method",
            metavar="METHOD",
            help="The speculative method, from those that the comment in the generated recipe lists. The default is "
            "the fastest one known for the model.",
        ),
    ] = None,
    drafter: Annotated[
        str | None,
        typer.Option(
            "--drafter",
            metavar="DRAFTER",
            help="The drafter: one that the comment in the generated recipe lists, or any other Hugging Face id or "
            "folder.",
        ),
    ] = None,
    vllm_version: Annotated[
        str | None,
        typer.Option(
            metavar="VERSION", help="The vLLM release. The default is the latest release that lint has facts for."
        ),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Write the recipe to this new file instead of printing it. An existing file is never overwritten.",
        ),
    ] = None,
) -> None:
    """Start a recipe from a model's name.

    A model in specrecipe's catalogue gets its fastest published drafter, its parsers and its floors. A model for which
    vLLM's own recipes use speculation gets the drafter, GPU layout, parsers and environment variables from there.
    Both cases work offline. For any other model, init reads the checkpoint's config and safetensors headers, and
    offers the model's built-in MTP head or the ngram method.

    Examples:
      specrecipe init google/gemma-4-31B-it --gpu MI300X --out gemma.yaml
      specrecipe init Qwen/Qwen3.6-27B --gpu MI355X --method dflash
      specrecipe init openai/gpt-oss-120b --gpu MI355X
      specrecipe init ./my-fine-tune --gpu MI325X --drafter z-lab/Qwen3.6-27B-DFlash
    """
    if out and os.path.lexists(out):
        raise UsageError(f"{out} exists, and init overwrites nothing.", "Name another file, or remove this one.")
    request = Request(
        model=model,
        gpu=parsed_option("--gpu", gpu, gpu_name),
        version=parsed_option("--vllm-version", vllm_version or latest_version(), release_name),
        path=out or _UNSAVED,
        method=method and method_name(method),
        drafter=drafter,
    )
    starter = start_recipe(request)
    if out:
        write_atomically(out, starter.text)
    else:
        sys.stdout.write(starter.text)
    complain(finding for finding in starter.findings if finding.severity == "warning")
    typer.echo("\n".join([*starter.notes, _next_steps(starter, out)]), err=True)


def _next_steps(starter: Starter, out: Path | None) -> str:
    file = shlex.quote(str(out)) if out else "FILE"
    offer = starter.offer
    lead = f"Wrote {out}, with {offer.method} at length {offer.length}. Next:" if out else "Next, once it is in a file:"
    lock = f"\n  specrecipe lock {file}" if starter.lockable else ""
    return f"{lead}{lock}\n  specrecipe render {file}"
