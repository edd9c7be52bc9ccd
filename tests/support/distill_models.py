"""Random language models that train in milliseconds."""

import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from specrecipe.distill.generation import generate
from specrecipe.distill.objectives import Lesson
from specrecipe.distill.standalone import StandaloneDrafter
from specrecipe.distill.teacher import Teacher

WORDS = ["<end>", "<unknown>", "user", "assistant", "system", "think", *map(str, range(10))]
CHAT_TEMPLATE = (
    "{% for message in messages %}{{ message.role }} {{ message.content }} {% endfor %}"
    "{% if add_generation_prompt %}assistant {% if enable_thinking %}think {% endif %}{% endif %}"
)
WINDOWED = {"sliding_window": 5, "layer_types": ["sliding_attention", "full_attention"]}
FAMILIES = {
    "llama": {},
    "qwen3": {},
    "mistral": {"sliding_window": 5},
    "gemma4_text": WINDOWED
    | {"global_head_dim": 16, "vocab_size_per_layer_input": 16, "hidden_size_per_layer_input": 8},
    "qwen3_moe": {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16},
}
_LINEAR = {
    "layer_types": ["linear_attention", "full_attention"],
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
}
_LINEAR |= {"linear_key_head_dim": 8, "linear_value_head_dim": 8, "head_dim": 32}
RECURRENT_FAMILIES = {
    "qwen3_5_text": _LINEAR,
    "qwen3_5_moe_text": _LINEAR | FAMILIES["qwen3_moe"] | {"shared_expert_intermediate_size": 16},
    "qwen3_next": _LINEAR | FAMILIES["qwen3_moe"] | {"shared_expert_intermediate_size": 16},
}

torch.set_num_threads(1)


def tiny_model(seed, family="llama", **changes):
    settings = {
        "vocab_size": len(WORDS),
        "hidden_size": 32,
        "intermediate_size": 64,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 8,
        "max_position_embeddings": 128,
        "initializer_range": 0.1,
        "bos_token_id": None,
        "eos_token_id": None,
        "pad_token_id": None,
    }
    torch.manual_seed(seed)
    config = AutoConfig.for_model(family, **settings | (FAMILIES | RECURRENT_FAMILIES).get(family, {}) | changes)
    return AutoModelForCausalLM.from_config(config).eval()


def confident_target(seed=0):
    """Sharp like a trained model, so that its greedy answers are likely ones."""
    target = tiny_model(seed)
    with torch.no_grad():
        target.lm_head.weight *= 8
    return target


def disturbed(model, amount, seed=1):
    """Add noise to the weights, which makes a drafter that agrees with the original now and then."""
    torch.manual_seed(seed)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += amount * torch.randn_like(parameter)
    return model


def lesson_of(target, drafter, anchors=32, length=4):
    """`drafter` may be a bare language model."""
    drafter = StandaloneDrafter(drafter) if isinstance(drafter, torch.nn.Module) else drafter
    return Lesson(Teacher(target, drafter.taps, drafter.vocabulary), drafter, anchors, length)


def greedy_responses(target, count, max_tokens=24):
    torch.manual_seed(2)
    prompts = [torch.randint(len(WORDS), (3 + number % 4,)).tolist() for number in range(count)]
    return generate(target, prompts, max_tokens, {"temperature": 0})


def save_checkpoint(model, folder, chat_template=CHAT_TEMPLATE):
    words = Tokenizer(models.WordLevel({word: token for token, word in enumerate(WORDS)}, "<unknown>"))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    PreTrainedTokenizerFast(tokenizer_object=words, chat_template=chat_template).save_pretrained(folder)
    model.save_pretrained(folder)
