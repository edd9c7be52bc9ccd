"""The masked passes against the plainest reference: transformers reading one sequence at a time."""

import random

import pytest
import torch

from specrecipe.distill.branches import draft_branches, score_branches
from specrecipe.distill.decoder import Decoder
from specrecipe.distill.drafter import CachedRollout, StandaloneDrafter
from specrecipe.distill.objectives import Lesson, acceptance_weights, branch_parallel, proposal_loss
from specrecipe.distill.response import Response
from tests.support.distill_models import FAMILIES, tiny_model

RESPONSE = Response((3, 1, 4), (1, 5, 9, 2, 6, 5, 3, 5, 8, 9, 7, 9))
ANCHORS = torch.tensor([3, 4, 5, 9, 13])


def draft_alone(model, anchor, length):
    tokens = list(RESPONSE.tokens[: anchor + 1])
    for _ in range(length):
        tokens.append(int(model(torch.tensor([tokens])).logits[0, -1].argmax()))
    return tokens[-length:]


def score_alone(model, anchors, drafts):
    rows = []
    for anchor, draft in zip(anchors, drafts, strict=True):
        tokens = [*RESPONSE.tokens[: anchor + 1], *draft[:-1]]
        rows.append(model(torch.tensor([tokens])).logits[0, -len(draft) :])
    return torch.stack(rows)


def gradients(model, loss):
    return torch.autograd.grad(loss, list(model.parameters()))


@pytest.mark.parametrize("length", [1, 4])
@pytest.mark.parametrize("family", FAMILIES)
def test_parallel_passes_give_each_branch_its_own_logits_and_gradients(family, length):
    model = tiny_model(0, family)
    drafts = [draft_alone(model, anchor, length) for anchor in ANCHORS]
    alone = score_alone(model, ANCHORS, drafts)
    direction = torch.randn_like(alone)
    expected = gradients(model, (alone * direction).sum())

    proposals = draft_branches(Decoder(model), RESPONSE, ANCHORS, length)
    scored = score_branches(Decoder(model), RESPONSE, ANCHORS, proposals.tokens)

    assert proposals.tokens.tolist() == drafts
    for logits in (proposals.logits, scored):
        torch.testing.assert_close(logits, alone, rtol=1e-4, atol=1e-5)
        torch.testing.assert_close(gradients(model, (logits * direction).sum()), expected, rtol=1e-3, atol=2e-4)


def test_the_objective_is_the_loss_over_branches_run_alone_in_k_passes_and_one():
    target, model = tiny_model(0), tiny_model(1)
    drafts = [draft_alone(model, anchor, 4) for anchor in RESPONSE.anchors]
    target_logits = score_alone(target, RESPONSE.anchors, drafts).detach()
    expected = proposal_loss(score_alone(model, RESPONSE.anchors, drafts), target_logits, torch.tensor(drafts))
    passes = []
    model.register_forward_hook(lambda *_: passes.append("drafter"))
    target.register_forward_hook(lambda *_: passes.append("target"))

    loss = branch_parallel(Lesson(target, StandaloneDrafter(model), 32, 4), RESPONSE, random.Random(0))

    assert passes == ["drafter"] * 4 + ["target"]
    assert loss.supervised_tokens == 11 * 4
    torch.testing.assert_close(loss.value, expected.value)
    torch.testing.assert_close(gradients(model, loss.value), gradients(model, expected.value))


@pytest.mark.parametrize("family", FAMILIES)
@torch.no_grad()
def test_a_rollout_forgets_rejected_tokens(family):
    model = tiny_model(0, family)
    drafting, verifying = CachedRollout(model, RESPONSE), CachedRollout(model, RESPONSE)
    for anchor in ANCHORS.tolist():
        draft = drafting.propose(anchor, 4)
        assert draft == draft_alone(model, anchor, 4)
        torch.testing.assert_close(verifying.verify(anchor, draft), score_alone(model, [anchor], [draft])[0])


def test_a_position_weighs_its_chance_of_being_reached_times_the_tokens_at_stake():
    target_logits = torch.tensor([[[0.5, 0.5], [0.9, 0.1], [0.3, 0.7]]]).log()

    weights = acceptance_weights(target_logits, drafts=torch.tensor([[0, 1, 0]]))

    assert weights[0].tolist() == pytest.approx([3, 0.5 * 2, 0.5 * 0.1 * 1])
