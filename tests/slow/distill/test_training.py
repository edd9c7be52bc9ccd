import random

import pytest
import torch

from specrecipe.distill.acceptance import Tally, gain
from specrecipe.distill.evaluation import evaluate
from specrecipe.distill.generation import generate
from specrecipe.distill.objectives import OBJECTIVES, sequential
from specrecipe.distill.rounding import round_keeping_updates
from specrecipe.distill.trainer import Trainer, Training
from tests.support.distill_models import confident_target, disturbed, greedy_responses, lesson_of, tiny_model


def best_next(model, tokens):
    return int(model(torch.tensor([tokens])).logits[0, -1].argmax())


@torch.no_grad()
def draft_and_verify(target, drafter, prompt, max_tokens, length):
    """Speculative decoding by the book: no cache, no mask, no recorded answer."""
    tokens = [*prompt, best_next(target, list(prompt))]
    drafts = accepted = 0
    while len(tokens) + length <= len(prompt) + max_tokens:
        draft = []
        for _ in range(length):
            draft.append(best_next(drafter, tokens + draft))
        drafts += 1
        for token in draft:
            if token != best_next(target, tokens):
                break
            tokens.append(token)
            accepted += 1
        tokens.append(best_next(target, tokens))
    return Tally(drafts, accepted)


@pytest.mark.parametrize("length", [1, 2, 4])
def test_the_offline_estimate_equals_a_plain_draft_and_verify_loop(length):
    target, drafter = confident_target(), disturbed(confident_target(), 0.02)
    responses = greedy_responses(target, 6)

    estimated = [evaluate(lesson_of(target, drafter, length=length), response) for response in responses]

    assert estimated == [draft_and_verify(target, drafter, each.prompt, 24, length) for each in responses]
    assert 0 < sum(each.accepted for each in estimated) < length * sum(each.drafts for each in estimated)


@pytest.mark.parametrize(
    ("objective", "target_dtype"),
    [*((name, torch.float32) for name in OBJECTIVES), ("branch-parallel", torch.bfloat16)],
)
def test_a_few_steps_raise_accepted_length_on_unseen_prompts(objective, target_dtype):
    target, drafter = confident_target(), disturbed(confident_target(), 0.02)
    responses = greedy_responses(target, 80)
    held_out = responses[:40]
    lesson = lesson_of(target.to(target_dtype), drafter, anchors=16)
    trainer = Trainer(lesson, responses[40:], Training(OBJECTIVES[objective], learning_rate=1e-3, batch_size=2, seed=0))
    before = [evaluate(lesson, response) for response in held_out]

    steps = 60 if objective == "specopd" else 20  # against so sharp a target, most sampled branches teach nothing
    for step in range(steps):
        trainer.step((step + 0.5) / steps)

    assert gain(before, [evaluate(lesson, response) for response in held_out]).low > 0


def test_sequential_rollouts_keep_both_caches_and_advance_as_a_server_does():
    """The benchmark's peer is fair: past the prompt, a round costs each model at most K + 1 tokens."""
    target, drafter = confident_target(), confident_target()
    (response,) = greedy_responses(target, 1, max_tokens=21)
    reads = {target: [], drafter: []}
    for model, sizes in reads.items():
        model.get_input_embeddings().register_forward_hook(
            lambda _, inputs, __, sizes=sizes: sizes.append(inputs[0].numel())
        )

    loss = sequential(lesson_of(target, drafter), response, random.Random(0))

    assert loss.supervised_tokens == 4 * 4
    assert reads[target] == [len(response.prompt) + 4, 5, 5, 5]
    assert reads[drafter][:-1] == [len(response.prompt) + 1, 1, 1, 1, *[2, 1, 1, 1] * 3]


def test_batched_answers_equal_lone_ones_and_end_with_their_stop_token():
    target = confident_target()
    free = greedy_responses(target, 8)
    stop = target.generation_config.eos_token_id = free[0].answer[5]
    prompts = [response.prompt for response in free]

    batched = generate(target, prompts, 24, {"temperature": 0})

    assert batched == [generate(target, [prompt], 24, {"temperature": 0})[0] for prompt in prompts]
    assert batched[0].answer == free[0].answer[: free[0].answer.index(stop) + 1]
    assert generate(target, prompts, 24, {"temperature": 0, "ignore_eos": True}) == free


def test_sampling_comes_from_the_request_then_from_the_checkpoint():
    target = tiny_model(0)
    prompts = [(1, 2, 3)]
    greedy = generate(target, prompts, 24, {"temperature": 0})

    assert generate(target, prompts, 24, {"temperature": 1}) != greedy
    target.generation_config.top_k = 1
    assert generate(target, prompts, 24, {"temperature": 1}) == greedy
    assert generate(target, prompts, 24, {"temperature": 1, "top_k": -1}) != greedy


def test_rounding_to_bfloat16_keeps_small_updates_on_average():
    layer = torch.nn.Linear(200, 200)
    torch.nn.init.constant_(layer.weight, -(1 + 2**-10))
    torch.nn.init.constant_(layer.bias, 0.75)

    round_keeping_updates(layer, torch.bfloat16, seed=0)

    assert set(layer.weight.flatten().tolist()) == {-1, -(1 + 2**-7)}
    assert layer.weight.mean().item() + 1 == pytest.approx(-(2**-10), rel=0.05)
    assert set(layer.bias.tolist()) == {0.75}
