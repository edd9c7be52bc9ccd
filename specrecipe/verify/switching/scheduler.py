"""A scheduler for vLLM that lets any request set the proposal length of the whole server.

vLLM imports this file alone, as `MODULE`. It relies on names that vLLM does not promise to keep, so it is only for the
releases in `CHECKED_RELEASES`: tests/long/test_switching_on_vllm.py checks one.
"""

import copy
from typing import Any

CHECKED_RELEASES = ("0.35.0",)
MODULE = "specrecipe_switch"
FACTORY = f"{MODULE}.switching_scheduler"
LENGTH_FIELD = "specrecipe_proposal_length"


def switching_scheduler(*, vllm_config: Any, **arguments: Any) -> Any:
    """In each step, vLLM looks up the length by the batch size. A request replaces that table."""
    usual = copy.copy(vllm_config.scheduler_config)
    usual.scheduler_cls = None
    scheduler = usual.get_scheduler_cls()(vllm_config=vllm_config, **arguments)
    if not scheduler.dynamic_sd_lookup:
        raise RuntimeError("specrecipe cannot switch the proposal length, because vLLM dropped the schedule.")
    # Only the lengths in the schedule have captured graphs.
    lengths = [length for *_, length in vllm_config.speculative_config.num_speculative_tokens_per_batch_size]
    add_request = scheduler.add_request

    def switch_and_add(request: Any) -> None:
        length: Any = (getattr(request.sampling_params, "extra_args", None) or {}).get(LENGTH_FIELD)
        if length in lengths:
            scheduler.dynamic_sd_lookup = [int(length)] * len(scheduler.dynamic_sd_lookup)
        add_request(request)

    scheduler.add_request = switch_and_add
    return scheduler
