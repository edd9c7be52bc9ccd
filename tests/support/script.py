import dataclasses


@dataclasses.dataclass
class Script:
    """What the server does. Fields may be changed while it runs."""

    model: str = "org/target"
    served_name: str | None = None
    version: str = "0.35.0"
    max_model_len: int = 4096
    proposal_length: int = 3  # 0 turns speculation off
    schedule: list = dataclasses.field(default_factory=list)
    switches: bool = False  # its length, when a request asks
    batches: int = 1  # that a pipeline shares the running requests between
    per_request_statistics: bool = True
    counters: bool = True
    engines: int = 1
    api_key: str | None = None

    # The chance that a draft is accepted, given that the one before it was.
    acceptance: float = 0.8
    acceptance_when_batched: float | None = None
    acceptance_after: tuple[int, float] | None = None  # (requests, acceptance from then on)
    acceptance_by_request: dict = dataclasses.field(default_factory=dict)  # by the request's number, from 1
    long_prompt_tokens: int = 1000
    acceptance_on_long_prompts: float | None = None

    # A step takes step_seconds + seconds_per_draft * length, scaled for each request by 1 ± spread.
    step_seconds: float = 0.0
    seconds_per_draft: float = 0.0
    seconds_per_batched_draft: float = 0.0  # added to seconds_per_draft for each running request
    spread: float = 0.0

    # Past any of these, a step has no drafts.
    drafts_up_to_running: int = 2**31
    drafts_up_to_token: int = 2**31
    drafts_up_to_request: int = 2**31

    # The target, in a prefill too.
    target_writes: list = dataclasses.field(default_factory=list)  # pieces of text, over and over
    longest_answer: int | None = None
    # For requests with log-probabilities: by the JSON of their messages, each token with its distribution.
    replays: dict = dataclasses.field(default_factory=dict)

    # Decoding: sound, corrupt (fluent but wrong), drifted, empty, looping, garbled, bangs or ignorant.
    output: str = "sound"
    spoilt_share: float = 1
    spoilt_from_running: int = 0
    spoilt_from_token: int = 0
    spoilt_from_prompt_tokens: int = 0
    spoilt_one_request_in: int = 1
    spoilt_after_cache_hits: bool = False
    noise: float = 0  # in each logit, which tips near-ties
    penalty: float = 0  # on repeated tokens, as a generation_config.json may bring
    temperature_factor: float = 1
    channel: str = "content"  # or reasoning, or tool_calls
    broken_format: str | None = None  # schema, reluctant, or a key of BROKEN_CALLS
    swallows_chunks: bool = False  # as a reasoning parser did before 0.31, unless token ids were asked for
    token_ids: bool = True
    prefix_cache: str = "on"  # or off, misses or unreported

    # Scoring: sound, shifted (wrong scores for a whole sequence), one-token (refuses a whole one), or an HTTP status.
    scoring: int | str = "sound"
    dies_scoring_over: int = 2**31

    # An HTTP status, or cut, error, abort, junk, hang, keepalive, no-usage, restart or exit.
    fault: int | str | None = None
    fault_after: int = 0
    fault_times: int | None = None
    fault_on_long_prompts: bool = False
    fault_in_mixed_batches: bool = False
    refuses_logprobs: bool = False
    refuses_fields: list = dataclasses.field(default_factory=list)
    largest_body: int = 2**26  # that a gateway lets through
    health: int = 200
    other_traffic: int = 0  # tokens that other clients are given for each request
    launch_error: str | None = None
