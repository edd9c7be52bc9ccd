"""The masked passes against the plainest reference: transformers reading one sequence at a time."""

import random

import pytest
import torch

from specrecipe.distill.branches import draft_branches, greedy, sampling, score_branches
from specrecipe.distill.decoder import Decoder
from specrecipe.distill.losses import acceptance_weights, lost_survival
from specrecipe.distill.objectives import branch_parallel, proposal_loss, specopd
from specrecipe.distill.response import Response
from specrecipe.distill.rollouts import CachedRollout
from specrecipe.distill.teacher import Teacher
from specrecipe.distill.vocabulary import Vocabulary
from tests.support.distill_models import FAMILIES, RECURRENT_FAMILIES, lesson_of, tiny_model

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

    proposals = draft_branches(Decoder(model), RESPONSE, ANCHORS, length, greedy)
    scored = score_branches(Decoder(model), RESPONSE, ANCHORS, proposals.tokens)

    assert proposals.tokens.tolist() == drafts
    for logits in (proposals.logits, scored):
        torch.testing.assert_close(logits, alone, rtol=1e-4, atol=1e-5)
        torch.testing.assert_close(gradients(model, (logits * direction).sum()), expected, rtol=1e-3, atol=2e-4)


@pytest.mark.parametrize("length", [1, 2, 4])
@pytest.mark.parametrize("family", FAMILIES | RECURRENT_FAMILIES)
@torch.no_grad()
def test_a_targets_branches_score_as_they_do_alone(family, length):
    target = tiny_model(0, family)
    drafts = torch.randint(16, (len(ANCHORS), length))

    forks = Teacher(target, (0, 1), Vocabulary()).fork(RESPONSE, ANCHORS)

    torch.testing.assert_close(forks.score(drafts), score_alone(target, ANCHORS, drafts.tolist()), rtol=1e-4, atol=1e-5)
    plain = target(torch.tensor([RESPONSE.tokens[:-1]]), output_hidden_states=True).hidden_states
    torch.testing.assert_close(forks.states, torch.cat(plain[:2], dim=-1)[0], rtol=1e-4, atol=1e-5)


def test_the_objective_is_the_loss_over_branches_run_alone_in_k_passes_and_two():
    target, model = tiny_model(0), tiny_model(1)
    lesson = lesson_of(target, model)
    drafts = [draft_alone(model, anchor, 4) for anchor in RESPONSE.anchors]
    target_logits = score_alone(target, RESPONSE.anchors, drafts).detach()
    expected = proposal_loss(lesson, score_alone(model, RESPONSE.anchors, drafts), target_logits, torch.tensor(drafts))
    passes = []
    model.register_forward_hook(lambda *_: passes.append("drafter"))
    target.register_forward_hook(lambda *_: passes.append("target"))

    loss = branch_parallel(lesson, RESPONSE, random.Random(0))

    assert passes == ["target", *["drafter"] * 4, "target"]
    assert loss.supervised_tokens == 11 * 4
    torch.testing.assert_close(loss.total, expected.total)
    torch.testing.assert_close(gradients(model, loss.total), gradients(model, expected.total))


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


def test_survival_is_the_product_of_overlaps_and_the_target_is_not_renormalised():
    target = torch.tensor([[[0.5, 0.3, 0.2], [0.1, 0.1, 0.8]]]).log()
    logits = torch.tensor([[[0.4, 0.6], [0.5, 0.5]]]).log()

    loss = lost_survival(logits, Vocabulary(torch.tensor([0, 1])).narrow(target))

    assert (loss.total / loss.weight).item() == pytest.approx(1 - (0.7 + 0.7 * 0.2) / 2)


def test_the_published_objective_scores_sampled_branches_on_their_own_history():
    target, model = tiny_model(0), tiny_model(1)
    anchors = torch.tensor(RESPONSE.anchors)
    choose = sampling(random.Random(0).getrandbits(63))
    drafts = draft_branches(Decoder(model), RESPONSE, anchors, 4, choose).tokens.tolist()
    p, q = (score_alone(each, anchors, drafts).softmax(-1) for each in (target, model))
    expected = 1 - torch.minimum(p.detach(), q).sum(-1).cumprod(-1).mean()

    loss = specopd(lesson_of(target, model), RESPONSE, random.Random(0))

    assert drafts != [draft_alone(model, anchor, 4) for anchor in anchors]
    torch.testing.assert_close(loss.total / loss.weight, expected)
    torch.testing.assert_close(gradients(model, loss.total / loss.weight), gradients(model, expected))


def test_sampling_draws_each_token_as_often_as_the_drafter_says():
    chances = torch.tensor([0.7, 0.0, 0.1, 0.2])

    drawn = sampling(0)(chances.log().expand(4000, 4))

    torch.testing.assert_close(torch.bincount(drawn) / 4000, chances, rtol=0.15, atol=0)
