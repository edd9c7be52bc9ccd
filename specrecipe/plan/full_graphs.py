"""Whether the flags allow vLLM to capture whole decode steps as graphs."""

from specrecipe.facts.flags import Arguments

_MODE_OF_NUMBER = {"0": "NONE", "1": "PIECEWISE", "2": "FULL"}
_MODE_OF_LEVEL = {"0": "NONE", "1": "PIECEWISE"}


def graph_mode(args: Arguments) -> str:
    """The requested `cudagraph_mode`, whether it is set directly or through the optimization level."""
    if written := _written_mode(args):
        return _MODE_OF_NUMBER.get(written, written)
    return _MODE_OF_LEVEL.get(args.text("optimization-level") or "", "FULL_AND_PIECEWISE")


def against_full_graphs(args: Arguments) -> str | None:
    """The setting that rules out full graphs, if there is one."""
    if args.switch("enforce-eager"):
        return "--enforce-eager"
    if graph_mode(args) not in ("NONE", "PIECEWISE"):
        return None
    written = _written_mode(args)
    return f"cudagraph_mode {written}" if written else f"--optimization-level {args.text('optimization-level')}"


def _written_mode(args: Arguments) -> str:
    mode = args.mapping("compilation-config").get("cudagraph_mode")
    return "" if mode is None else str(mode).upper()
