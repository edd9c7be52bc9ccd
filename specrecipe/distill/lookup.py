"""What vLLM's `ngram` would accept on a recorded answer. It needs no drafter, so a drafter has to beat it."""

from specrecipe.distill.acceptance import Tally, tally
from specrecipe.distill.response import Response

SHORTEST_MATCH, LONGEST_MATCH = 1, 4
OPTIONS = {"prompt_lookup_min": SHORTEST_MATCH, "prompt_lookup_max": LONGEST_MATCH}


def lookup_tally(response: Response, proposal_length: int) -> Tally:
    """A step with no match counts as a proposal of nothing, so that the result is tokens for each step."""
    return tally(lookup_proposals(response, proposal_length), response, proposal_length)


def lookup_proposals(response: Response, length: int) -> list[tuple[int, ...]]:
    """At each anchor, find the latest earlier match of the last tokens, longest first, and propose what followed."""
    tokens, proposals = response.tokens, []
    followed_at: dict[tuple[int, ...], int] = {}
    for end in range(1, response.anchors.stop + 1):
        runs = [tokens[end - size : end] for size in range(min(LONGEST_MATCH, end), SHORTEST_MATCH - 1, -1)]
        if end - 1 in response.anchors:
            start = next((followed_at[run] for run in runs if run in followed_at), end)
            proposals.append(tokens[start : min(start + length, end)])
        followed_at |= dict.fromkeys(runs, end)
    return proposals
