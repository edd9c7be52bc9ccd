import json
import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, WithJsonSchema

from specrecipe.recipe.values import Invalid, Section, json_value, literal_boolean, matching, shown, text

# True and False are switches, text is one word, a tuple is several, and a mapping is JSON data.
ArgumentValue = bool | str | tuple[str, ...] | dict[str, Any]

TYPED_FLAGS = {
    "model": "target.model",
    "revision": "target.revision",
    "max-model-len": "target.max_model_len",
    "tensor-parallel-size": "hardware.tensor_parallel",
    "tp": "hardware.tensor_parallel",
    "pipeline-parallel-size": "hardware.pipeline_parallel",
    "pp": "hardware.pipeline_parallel",
    "data-parallel-size": "hardware.data_parallel",
    "dp": "hardware.data_parallel",
    "nnodes": "hardware.nodes",
    "speculative-config": "speculation",
    "sc": "speculation",
    "spec-method": "speculation.method",
    "spec-model": "speculation.drafter",
    "spec-tokens": "speculation.proposal_length",
}
PER_REQUEST_STATISTICS = "per-request-spec-decode-metrics"
LAUNCH_FLAGS = ("host", "port", "uds", "node-rank", "master-addr", "headless")


def flag_name(key: str) -> str:
    """The canonical spelling of a flag: no leading dashes, and hyphens up to the first dot, as vLLM reads it."""
    name, dot, rest = key.lstrip("-").partition(".")
    return name.replace("_", "-") + dot + rest


def _flag(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z][\w.+-]*", name, re.ASCII):
        raise Invalid(
            "is not the name of a flag", "Write the name as the key and the value after it, as in 'max-num-seqs: 64'."
        )
    flag = name.partition(".")[0]
    if flag in TYPED_FLAGS:
        raise Invalid("has its own key in the recipe", f"Set {TYPED_FLAGS[flag]} instead.")
    if flag in LAUNCH_FLAGS:
        raise Invalid(
            "is set when the server is launched, not in the recipe",
            "Remove it. serve.sh passes any flags that you give it on to vLLM.",
        )
    return name


def json_word(data: object) -> str:
    return json.dumps(data, separators=(",", ":"), ensure_ascii=False)


def _word(value: object) -> str:
    return json_word(json_value(value)) if isinstance(value, dict | list) else text(value)


def _argument(value: object) -> ArgumentValue:
    if (switch := literal_boolean(value)) is not None:
        return switch
    if isinstance(value, dict):
        return dict(json_value(value))
    if not isinstance(value, list | tuple):
        return text(value)
    words = tuple(_word(item) for item in value)
    if not words:
        raise Invalid("is an empty list", "Give it a value, or write null to leave the flag out.")
    if len(words) > 1 and any(re.match(r"-(?![\d.]+$)", word) for word in words):
        raise Invalid(
            "has an item that starts with '-', which vLLM would take for a flag", "Give each flag its own key."
        )
    return words


def _with_dotted_values_typed(args: object) -> object:
    """A dotted key's value is read as it would be in a mapping."""

    def typed(name: str, value: object) -> object:
        if "." not in name or name.endswith("+"):
            return value
        data = json_value(value, name.rpartition(".")[2])
        return data if isinstance(data, bool) else json_word(data) if isinstance(data, list) else value

    return {name: typed(str(name), value) for name, value in args.items()} if isinstance(args, dict) else args


def _variable(value: object) -> str:
    switch = literal_boolean(value)
    return text(value) if switch is None else str(int(switch))


def release_name(value: object) -> str:
    match = re.fullmatch(r"v?(\d{1,4}\.\d{1,4})(\.\d{1,4})?((?:rc|a|b|\.dev|\.post|\+)[\w.+]*)?", text(value), re.ASCII)
    if not match:
        raise Invalid(
            f"must be a vLLM release, not {shown(value)}", "Write one such as 0.35.0; a tag goes in vllm.image."
        )
    return match[1] + (match[2] or ".0") + (match[3] or "")


Image = Annotated[str, matching(r"\w[\w./:@+-]*", "an image's name, tag or digest", "Write it as you would pull it.")]
VariableName = Annotated[str, matching(r"[A-Za-z_]\w*", "the name of a variable", "Write 'NAME: value'.")]
VariableValue = Annotated[str, BeforeValidator(_variable), WithJsonSchema({"type": ["string", "number", "boolean"]})]


class Vllm(Section):
    version: Annotated[str, BeforeValidator(release_name), WithJsonSchema({"type": ["string", "number"]})] = Field(
        description="The vLLM release, such as `0.35.0`. It selects the default image, and the release that lint "
        "checks against."
    )
    image: Image | None = Field(
        None,
        description="Your own image, or a tag or `sha256:` digest of the official one. Default: the official image "
        "for `version` and `hardware.gpu`.",
    )
    args: Annotated[
        dict[Annotated[str, AfterValidator(_flag)], Annotated[ArgumentValue, PlainValidator(_argument)]],
        BeforeValidator(_with_dotted_values_typed),
    ] = Field(
        default_factory=dict,
        description="Other flags of `vllm serve`, without their leading dashes. True and false turn a switch on and "
        "off, a list gives several values, and a mapping becomes JSON. A flag that has its own recipe key is refused "
        "here, and so are flags that are set at launch, such as `host` and `port`.",
    )
    env: dict[VariableName, VariableValue] = Field(
        default_factory=dict,
        description="The server's environment variables. True and false become 1 and 0. A variable here overrides one "
        "that render sets, such as `HF_HOME`.",
    )
