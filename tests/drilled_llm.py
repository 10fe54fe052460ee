"""A tiny real LLM that has learned one conversation with Python by heart, so that any engine can run it."""

from typing import NamedTuple

import torch
import transformers as hf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

PROBLEM = "17 * 23?"
MARKERS = ["<|start|>", "<|end|>", "<|message|>", "<|channel|>", "<|call|>", "<|return|>", "<|im_start|>", "<|im_end|>"]
TAGS = ["<think>", "</think>", "<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>", "assistant"]


class Script(NamedTuple):
    """`parts` take turns: what the model is given, and what it then writes. `stored` is the trace that this makes."""

    template: str
    stop: str
    parts: tuple[str, ...]
    stored: str


_HARMONY_TURNS = (
    "<|channel|>analysis<|message|>Compute it.<|end|><|start|>assistant"
    "<|channel|>analysis to=python code<|message|>x = 17 * 23<|call|>",
    "<|start|>python to=assistant<|channel|>analysis<|message|>[No output. Use print() to see a result.]<|end|>"
    "<|start|>assistant",
    "<|channel|>commentary to=python<|message|>x<|call|>",
    "<|start|>python to=assistant<|channel|>commentary<|message|>391\n<|end|><|start|>assistant",
    "<|channel|>final<|message|>So \\boxed{391}",
)
HARMONY = Script(
    "{% if builtin_tools %}<|start|>system<|message|>{{ builtin_tools[0] }}<|end|>{% endif %}"
    "{% for m in messages %}<|start|>{{ m.role }}<|message|>{{ m.content }}<|end|>{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant{% endif %}",
    "<|return|>",
    (
        f"<|start|>system<|message|>python<|end|><|start|>user<|message|>{PROBLEM}<|end|><|start|>assistant",
        *_HARMONY_TURNS[:-1],
        _HARMONY_TURNS[-1] + "<|return|>",
    ),
    "".join(_HARMONY_TURNS),
)

_CALL = 'Compute it.</think><tool_call>{"name": "python", "arguments": {"code": "17 * 23"}}</tool_call><|im_end|>'
# The prompt opens the thinking of each turn, as Qwen3.5's does.
CHATML = Script(
    "{% if tools %}<|im_start|>system\n<tool_call>{{ tools[0].function.name }}<|im_end|>\n{% endif %}"
    "{% for m in messages %}{% if m.role == 'tool' %}"
    "<|im_start|>user\n<tool_response>{{ m.content }}</tool_response><|im_end|>\n"
    "{% else %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endif %}{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n<think>\n{% endif %}",
    "<|im_end|>",
    (
        f"<|im_start|>system\n<tool_call>python<|im_end|>\n<|im_start|>user\n{PROBLEM}<|im_end|>\n"
        "<|im_start|>assistant\n<think>\n",
        _CALL,
        "\n<|im_start|>user\n<tool_response>391\n</tool_response><|im_end|>\n<|im_start|>assistant\n<think>\n",
        "Good.</think>So \\boxed{391}<|im_end|>",
    ),
    _CALL + "<tool_response>\n391\n</tool_response>\n<think>\nGood.</think>So \\boxed{391}",
)


def tokenizer_for(script):
    """A token per byte."""
    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    inner = Tokenizer(models.BPE({letter: index for index, letter in enumerate(letters)}, []))
    inner.pre_tokenizer, inner.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    inner.add_special_tokens(MARKERS)
    inner.add_tokens(TAGS)
    return hf.PreTrainedTokenizerFast(tokenizer_object=inner, eos_token=script.stop, chat_template=script.template)


def save_drilled(script, folder):
    """It learns only its own parts, so it goes astray unless it is given the others token for token."""
    tokenizer = tokenizer_for(script)
    encoded = [tokenizer.encode(part) for part in script.parts]
    ids = torch.tensor([[token for part in encoded for token in part]])
    labels = torch.tensor([[token if n % 2 else -100 for n, part in enumerate(encoded) for token in part]])
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 1}
    ends = {"bos_token_id": None, "eos_token_id": tokenizer.eos_token_id, "max_position_embeddings": 512}
    model = hf.LlamaForCausalLM(hf.LlamaConfig(vocab_size=len(tokenizer), **sizes, **ends))
    optimizer = torch.optim.Adam(model.parameters(), 5e-3)
    for _ in range(1000):
        optimizer.zero_grad()
        loss = model(ids, labels=labels).loss
        if loss < 0.003:
            break
        loss.backward()
        optimizer.step()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)
