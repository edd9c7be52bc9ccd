"""Whether vLLM is left to capture whole decode steps as graphs."""

from specrecipe.facts.flags import Arguments


def against_full_graphs(args: Arguments) -> str | None:
    """The setting that rules them out, if one does."""
    mode = str(args.mapping("compilation-config").get("cudagraph_mode", "")).upper()
    level = args.text("optimization-level")
    if args.switch("enforce-eager"):
        return "--enforce-eager"
    if mode in ("NONE", "PIECEWISE", "0", "1"):
        return f"cudagraph_mode {mode}"
    return f"--optimization-level {level}" if not mode and level in ("0", "1") else None
