"""Read cases as JSON lines, and answer each with what vLLM's parser and configuration make of it."""

import contextlib
import functools
import gc
import io
import json
import os
import sys
from unittest import mock


def prepare_vllm():
    import amdsmi
    import image_packages
    import torch

    # torchvision's import looks for operators that cannot load beside a CPU build of torch.
    if torch.version.cuda is None:
        for name in ("nms", "qnms"):
            schema = "(Tensor dets, Tensor scores, float iou_threshold) -> Tensor"
            torch.library.define(f"torchvision::{name}", schema)

    image_packages.install()
    from vllm.platforms import current_platform

    assert current_platform.is_rocm(), f"vLLM chose {current_platform}"
    type(current_platform).device_count = classmethod(lambda _: amdsmi.GPUS)

    from vllm.model_executor.models import registry

    # vLLM inspects each architecture in a child, which would import everything again.
    registry._run_in_subprocess = lambda function: function()


def parse(words):
    from vllm.entrypoints.cli.serve import ServeSubcommand

    args = serve_parser().parse_args(["serve", *words])
    args.model = args.model_tag or args.model
    ServeSubcommand().validate(args)
    return args


@functools.cache
def serve_parser():
    from vllm.entrypoints.cli.serve import ServeSubcommand
    from vllm.utils.argparse_utils import FlexibleArgumentParser

    parser = FlexibleArgumentParser()
    ServeSubcommand().subparser_init(parser.add_subparsers(dest="subparser"))
    return parser


def configure(args, load, steps):
    import worker
    from vllm._aiter_ops import rocm_aiter_ops
    from vllm.engine.arg_utils import AsyncEngineArgs
    from vllm.usage.usage_lib import UsageContext

    rocm_aiter_ops.refresh_env_variables()
    with worker.taking_images() if load else contextlib.nullcontext():
        config = AsyncEngineArgs.from_cli_args(args).create_engine_config(UsageContext.OPENAI_API_SERVER)
    resolved = {"max_model_len": config.model_config.max_model_len}
    if speculation := config.speculative_config:
        resolved["method"] = speculation.method
        resolved["proposal_length"] = speculation.num_speculative_tokens
    return resolved | worker.load(config, steps) if load else resolved


def judge(case):
    usage = io.StringIO()
    with mock.patch.dict(os.environ, case["env"]), contextlib.redirect_stderr(usage):
        try:
            return configure(parse(case["args"]), case.get("load"), case.get("steps", ()))
        except SystemExit:
            return {"stage": "parser", "error": usage.getvalue().rpartition(": error: ")[2].strip()}
        except Exception as error:
            message = " ".join(str(error).split())
            return {"stage": "config", "error": f"{type(error).__name__}: {message}"}


def main():
    # vLLM logs to standard output, so the answers get that stream to themselves.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    gc.set_threshold(200_000, 20, 100)
    prepare_vllm()
    serve_parser()
    for line in sys.stdin:
        print(json.dumps(judge(json.loads(line))), file=answers, flush=True)
    os._exit(0)  # Unloading torch takes seconds.


if __name__ == "__main__":
    main()
