"""Requests as token ids, for the engines that run in this process."""

from typing import Any

from cot_analyzer.engines.base import Failure, Request
from cot_analyzer.errors import UserError

TAIL_TOKENS = 8
_ROUND_TRIP = "Let x be 12, and y = 3 x."


def load_tokenizer(model_id: str, **options: Any) -> Any:
    """Some releases of transformers give DeepSeek's tokenizer a class that drops the spaces from prompts."""
    from transformers import AutoTokenizer, PreTrainedTokenizerFast

    for loader in (AutoTokenizer, PreTrainedTokenizerFast):
        try:
            tokenizer = loader.from_pretrained(model_id, **options)
        except (OSError, ValueError) as error:
            raise UserError(
                f"Cannot load the LLM {model_id}: {str(error).strip().splitlines()[0]} "
                "Give a Hugging Face model name or a local folder."
            ) from error
        if tokenizer.decode(tokenizer.encode(_ROUND_TRIP, add_special_tokens=False)).strip() == _ROUND_TRIP:
            if not tokenizer.chat_template:
                raise UserError(f"{model_id} has no chat template. Use an instruction-tuned model.")
            return tokenizer
    raise UserError(f"The tokenizer of {model_id} does not give back the text it encodes. Upgrade transformers.")


def prompt_ids(tokenizer: Any, request: Request, context: int) -> list[int] | Failure:
    if request.continuation:
        ids = request.continuation.ids(tokenizer.encode(request.continuation.suffix, add_special_tokens=False))
    else:
        try:
            rendered = tokenizer.apply_chat_template(
                request.messages, tokenize=False, add_generation_prompt=True, **request.template_kwargs
            )
            ids = tokenizer.encode(rendered, add_special_tokens=False, verbose=False)
        except Exception as error:  # A chat template is a program, and raises what it likes.
            return Failure(f"the prompt cannot be rendered: {error}")
    if len(ids) >= context:
        return Failure(f"the prompt has {len(ids)} tokens, and the context holds {context}")
    return ids


def token_texts(tokenizer: Any, ids: list[int]) -> tuple[str, ...]:
    """Each token's text, special ones included. A token that ends mid-character is empty."""
    from tokenizers.decoders import DecodeStream

    stream = DecodeStream(skip_special_tokens=False)
    return tuple(stream.step(tokenizer.backend_tokenizer, token) or "" for token in ids)
