"""Tiny LLMs with random weights, in the architectures of the challenge's and of Llama. Nothing is downloaded."""

from typing import Any

ARCHITECTURES = ("qwen3_5", "llama", "qwen2", "olmo3", "qwen3", "gpt_oss")
_SIZE = {
    **{"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "initializer_range": 0.3},
    **{"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 16},
    **{"bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 2},
}
_SLIDING = {"sliding_window": 8, "layer_types": ["sliding_attention", "full_attention"]}
_LINEAR = {
    "layer_types": ["linear_attention", "full_attention"],
    **{"linear_key_head_dim": 8, "linear_value_head_dim": 8, "linear_num_key_heads": 2, "linear_num_value_heads": 2},
}
_VISION = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2, "out_hidden_size": 32}
_SPECIAL = ("<|unknown|>", "<|im_start|>", "<|im_end|>")
_TEMPLATE = (
    "{% for turn in messages %}<|im_start|>{{ turn.role }}\n{{ turn.content }}<|im_end|>{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n<think>{% endif %}"
)


def tiny_model(architecture: str, vocab_size: int, **changes: Any) -> Any:
    """As it would be published: Qwen3.5 has a vision tower, which loading must leave out."""
    import torch
    import transformers as hf

    torch.manual_seed(0)
    size = _SIZE | {"vocab_size": vocab_size} | changes
    if architecture == "qwen3_5":
        return hf.Qwen3_5ForConditionalGeneration(hf.Qwen3_5Config(text_config=size | _LINEAR, vision_config=_VISION))
    own = {"olmo3": _SLIDING, "gpt_oss": _SLIDING | {"num_local_experts": 4, "num_experts_per_tok": 2}}
    config = hf.AutoConfig.for_model(architecture, **size, **own.get(architecture, {}))
    return hf.AutoModelForCausalLM.from_config(config)


def byte_tokenizer() -> Any:
    """A token per byte, and a chat template that opens a thinking section."""
    import tokenizers
    from transformers import PreTrainedTokenizerFast

    by_bytes = tokenizers.pre_tokenizers.ByteLevel
    vocabulary = {token: number for number, token in enumerate([*_SPECIAL, *sorted(by_bytes.alphabet())])}
    backend = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, []))
    backend.pre_tokenizer, backend.decoder = by_bytes(add_prefix_space=False), tokenizers.decoders.ByteLevel()
    unknown, start, end = _SPECIAL
    return PreTrainedTokenizerFast(
        tokenizer_object=backend, unk_token=unknown, bos_token=start, eos_token=end, chat_template=_TEMPLATE
    )
