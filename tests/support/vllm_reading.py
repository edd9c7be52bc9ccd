"""Runs in vLLM's environment: reads lists of arguments on standard input, and prints what its parser makes of each.

Types and choices are switched off, and unknown flags let in, so that commands for other releases can be compared too.
"""

import json
import sys

from vllm.entrypoints.cli.serve import ServeSubcommand
from vllm.utils.argparse_utils import FlexibleArgumentParser


def lenient_parser(commands):
    parser = FlexibleArgumentParser()
    serve = ServeSubcommand().subparser_init(parser.add_subparsers(dest="subparser"))
    for action in serve._actions:
        action.type = action.choices = None
    names = {word.split("=")[0].split(".")[0].replace("_", "-") for words in commands for word in words}
    for name in sorted(names - set(serve._option_string_actions)):
        if name.startswith("--"):
            serve.add_argument(name, nargs="*")
    return parser


def as_data(value):
    try:
        return json.loads(value)
    except (TypeError, ValueError):
        return value


commands = json.load(sys.stdin)
parser = lenient_parser([] if "--known-flags-only" in sys.argv else commands)
readings = [{key: as_data(value) for key, value in vars(parser.parse_args(words)).items()} for words in commands]
print(json.dumps(readings, default=repr))
