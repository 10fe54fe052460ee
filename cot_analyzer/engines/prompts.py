"""Requests as token ids, for the engines that run in this process."""

from functools import partial
from typing import Any, NamedTuple

from cot_analyzer.engines.base import Failure, Generation, Request
from cot_analyzer.engines.redaction import Redactor, secrets_in
from cot_analyzer.engines.transcripts import SAMPLE_CHAT, end_of_turn, spelled_from, too_long, with_stop
from cot_analyzer.errors import UserError
from cot_analyzer.logprobs import clean_sampled, clean_top
from cot_analyzer.records import Floats

TAIL_TOKENS = 8
_ROUND_TRIP = "Let x be 12, and y = 3 x."


def load_tokenizer(model_id: str, **options: Any) -> Any:
    """Some releases of transformers give DeepSeek's tokenizer a class that drops the spaces from prompts."""
    from transformers import AutoTokenizer, PreTrainedTokenizerFast

    for loader in (AutoTokenizer, PreTrainedTokenizerFast):
        try:
            tokenizer = loader.from_pretrained(model_id, **options)
        except (OSError, ValueError) as error:
            cause = Redactor(secrets_in(options))(first_line(error))
            raise UserError(
                f"Cannot load the LLM {model_id}: {cause} Give a Hugging Face model name or a local folder."
            ) from None
        if tokenizer.decode(tokenizer.encode(_ROUND_TRIP, add_special_tokens=False)).strip() == _ROUND_TRIP:
            if not tokenizer.chat_template:
                raise UserError(f"{model_id} has no chat template. Use an instruction-tuned model.")
            return tokenizer
    raise UserError(f"The tokenizer of {model_id} does not give back the text it encodes. Upgrade transformers.")


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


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


class Reading(NamedTuple):
    """A transcript as token ids. Those from `start` on are scored."""

    ids: list[int]
    start: int
    skipped: str

    def generation(self, tokenizer: Any, logprobs: Floats, top: Floats) -> Generation:
        tokens = spelled_from(self.skipped, token_texts(tokenizer, self.ids[self.start :]))
        return Generation("".join(tokens), None, tokens, clean_sampled(logprobs), clean_top(top))


def reading_ids(tokenizer: Any, request: Request, context: int) -> Reading | Failure:
    """The prompt and the trace are encoded apart, since no sampled token reaches across their joint."""
    assert request.transcript is not None
    prompt = prompt_ids(tokenizer, request, context)
    if isinstance(prompt, Failure):
        return prompt
    encode = partial(tokenizer.encode, add_special_tokens=False, verbose=False)
    lead, scored, skipped = request.transcript.spell(tokenizer.decode(prompt[-TAIL_TOKENS:]))
    prompt, trace = prompt + encode(lead), encode(scored)
    if request.transcript.stopped:
        trace = with_stop(trace, encode(end_of_turn(tokenizer.apply_chat_template(SAMPLE_CHAT, tokenize=False))))
    trace = trace[: request.transcript.max_tokens]
    if not trace:
        return Failure("the trace has no tokens")
    if len(prompt) + len(trace) > context:
        return Failure(too_long(len(prompt), len(trace), context))
    return Reading(prompt + trace, len(prompt), skipped)


def token_texts(tokenizer: Any, ids: list[int]) -> tuple[str, ...]:
    """Each token's text, special ones included. A token that ends mid-character is empty."""
    from tokenizers.decoders import DecodeStream

    stream = DecodeStream(skip_special_tokens=False)
    return tuple(stream.step(tokenizer.backend_tokenizer, token) or "" for token in ids)
