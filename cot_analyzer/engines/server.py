"""One or several OpenAI-compatible servers."""

import asyncio
import logging
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import openai

from cot_analyzer.engines.base import Continuation, Failure, Generation, Request, Result
from cot_analyzer.engines.prompts import TAIL_TOKENS
from cot_analyzer.engines.redaction import Redactor
from cot_analyzer.engines.replies import read_choice
from cot_analyzer.engines.server_address import Address, api_key, parse_address
from cot_analyzer.engines.server_options import ServerOptions
from cot_analyzer.engines.server_reading import read_transcript
from cot_analyzer.errors import UserError

MAX_LOGPROBS = 20
POLL_SECONDS = 0.2
LISTING_TIMEOUT_SECONDS = 20.0
# After this many requests in a row without any reply, a server is taken to be down.
MAX_UNANSWERED = 8
# They log the address of each request, and at debug level the headers and bodies too.
_HTTP_LIBRARIES = ("httpx", "httpcore", "openai")
Json = dict[str, Any]


@dataclass
class _Server:
    name: str
    root: str
    client: openai.AsyncOpenAI
    is_vllm: bool = False
    context: int | None = None
    busy: int = 0
    unanswered: int = 0


class ServerEngine:
    """vLLM servers continue a trace from its token ids. Others are asked for the answer in a second turn."""

    def __init__(self, model_id: str, options: ServerOptions) -> None:
        if not options.urls:
            raise UserError("The server engine needs --url, such as --url http://127.0.0.1:8000/v1.")
        if options.concurrency < 1 or options.timeout <= 0 or options.retries < 0:
            raise UserError("A server needs a concurrency of 1 or more, a timeout above 0, and 0 or more retries.")
        self._model_id, self._options = model_id, options
        key, addresses = api_key(), [parse_address(url) for url in options.urls]
        self._redact = Redactor([key, *(secret for address in addresses for secret in address.secrets)])
        self._loop = asyncio.new_event_loop()
        self._servers = [self._connect(address, key) for address in addresses]
        names = [name for name in logging.root.manager.loggerDict if name.startswith(_HTTP_LIBRARIES)]
        self._loggers = [logging.getLogger(name) for name in names]
        for logger in self._loggers:
            logger.addFilter(self._redact)
        self.capacity = options.concurrency * len(self._servers)
        self._freed = asyncio.Condition()
        self._tasks: dict[int, asyncio.Task[Result]] = {}
        self._helpers: dict[str, Json] = {}
        self._facts: dict[str, str] = {}
        try:
            for server in self._servers:
                self._run(self._inspect(server))
        except UserError:
            self.close()
            raise

    def submit(self, ticket: int, request: Request) -> None:
        self._tasks[ticket] = self._loop.create_task(self._serve(request))

    def collect(self) -> list[tuple[int, Result]]:
        if self._tasks:
            self._run(asyncio.wait(self._tasks.values(), timeout=POLL_SECONDS, return_when="FIRST_COMPLETED"))
        done = [(t, self._tasks.pop(t).result()) for t, task in list(self._tasks.items()) if task.done()]
        down = all(server.unanswered >= MAX_UNANSWERED for server in self._servers)
        if down and not any(isinstance(result, Generation) for _, result in done):
            raise UserError("No server answers any more. Restart it, then run the same command to resume.")
        return done

    def cancel(self, ticket: int) -> None:
        if task := self._tasks.pop(ticket, None):
            task.cancel()

    def describe(self) -> dict[str, str]:
        # A server does not tell its logprobs mode; vLLM's default is raw.
        return {"openai": openai.__version__, "logprobs_mode": "server default"} | self._facts

    def close(self) -> None:
        async def wind_up() -> None:
            others = asyncio.all_tasks() - {asyncio.current_task()}
            for task in others:
                task.cancel()
            await asyncio.gather(*others, return_exceptions=True)
            await asyncio.gather(*(server.client.close() for server in self._servers))

        self._run(wind_up())
        self._run(self._loop.shutdown_asyncgens())
        self._loop.close()
        for logger in self._loggers:
            logger.removeFilter(self._redact)

    def _run(self, work: Any) -> None:
        """A notebook already runs a loop in its main thread, where ours could not."""
        if asyncio._get_running_loop() is None:
            self._loop.run_until_complete(work)
            return
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(1) as thread:
            thread.submit(self._loop.run_until_complete, work).result()

    def _connect(self, address: Address, key: str) -> _Server:
        client = openai.AsyncOpenAI(
            base_url=address.base,
            api_key=key or "none",
            default_headers=address.headers,
            default_query=address.query,
            timeout=self._options.timeout,
            max_retries=self._options.retries,
        )
        return _Server(address.name, address.base.removesuffix("/v1"), client)

    async def _inspect(self, server: _Server) -> None:
        client = server.client.with_options(timeout=min(self._options.timeout, LISTING_TIMEOUT_SECONDS))
        try:
            listing = await client.get("/models", cast_to=object)
        except openai.AuthenticationError:  # Not chained: the server's words may repeat the key.
            raise UserError(f"{server.name} refuses the API key. Set OPENAI_API_KEY.") from None
        except openai.APIConnectionError:
            raise UserError(f"No server answers at {server.name}. Start it, or correct --url.") from None
        except (openai.APIError, ValueError):
            return
        models = {model.get("id"): model for model in listing.get("data", ())} if isinstance(listing, dict) else {}
        server.is_vllm = any(model.get("owned_by") == "vllm" for model in models.values())
        if server.is_vllm:
            if self._model_id not in models:
                served = self._redact(", ".join(models))
                raise UserError(f"{server.name} serves {served}, not {self._model_id}. Correct --llm.")
            server.context = models[self._model_id].get("max_model_len")

    async def _serve(self, request: Request) -> Result:
        """Tries the least busy server, and another one if that one does not answer."""
        untried = list(self._servers)
        while True:
            async with self._freed:
                await self._freed.wait_for(lambda: self._free(untried))
            server = min(self._free(untried), key=lambda candidate: candidate.busy)
            untried.remove(server)
            server.busy += 1
            try:
                result = await self._ask(server, request)
            except (openai.APIConnectionError, openai.InternalServerError, openai.RateLimitError) as error:
                if isinstance(error, openai.APIConnectionError):
                    server.unanswered = 0 if await self._is_up(server) else server.unanswered + 1
                if not untried:
                    return replace(self._failure(server, error), passing=True)
            except (openai.APIError, LookupError, TypeError, ValueError, AttributeError) as error:
                return self._failure(server, error)
            else:
                server.unanswered = 0
                if isinstance(result, Failure):
                    return result
                if result.finish_reason in ("abort", "error"):
                    return Failure(f"{server.name} ended the request with {result.finish_reason}", passing=True)
                return result
            finally:
                server.busy -= 1
                async with self._freed:
                    self._freed.notify_all()

    async def _is_up(self, server: _Server) -> bool:
        """Tells a dead server from one that a single prompt upsets."""
        try:
            await server.client.with_options(timeout=LISTING_TIMEOUT_SECONDS, max_retries=0).get(
                "/models", cast_to=object
            )
        except (openai.APIError, ValueError) as error:
            return not isinstance(error, openai.APIConnectionError)
        return True

    def _free(self, servers: list[_Server]) -> list[_Server]:
        alive = [server for server in servers if server.unanswered < MAX_UNANSWERED] or servers
        return [server for server in alive if server.busy < self._options.concurrency]

    def _failure(self, server: _Server, error: Exception) -> Failure:
        reason = str(error) if isinstance(error, openai.APIError) else f"unreadable reply ({error!r})"
        return Failure(f"{server.name}: {self._redact(reason)}")

    async def _ask(self, server: _Server, request: Request) -> Result:
        if request.transcript:
            if not server.is_vllm:
                raise UserError(
                    f"{server.name} is not a vLLM server, and only those give the logprobs of a text. "
                    "Serve the LLM with vLLM, or leave out --url."
                )
            post, cached = partial(self._call, server), partial(self._helper, server)
            return await read_transcript(request, server.context, post, cached)
        sampling, continuation = request.sampling, request.continuation
        body: Json = {"model": self._model_id, "seed": request.seed, "max_tokens": sampling.max_tokens}
        body |= {"temperature": sampling.temperature, "top_p": sampling.top_p}
        filters = {"top_k": sampling.top_k, "min_p": sampling.min_p}
        if server.is_vllm:
            # Whatever is left out, vLLM fills in from the model's own generation config.
            body |= filters | {
                "repetition_penalty": 1.0,
                "return_token_ids": True,
                "skip_special_tokens": False,
            }
        else:
            body |= {name: value for name, value in filters.items() if value}
        if continuation and server.is_vllm and continuation.generation.prompt_ids:
            suffix = await self._helper(server, "tokenize", prompt=continuation.suffix, add_special_tokens=False)
            body |= {"prompt": continuation.ids(suffix["tokens"]), "logprobs": sampling.top_logprobs}
            reply = await self._post(server, "/completions", body)
        else:
            reply = await self._post(server, "/chat/completions", body | self._chat(server, request))
        generation = read_choice(reply["choices"][0], sampling.top_logprobs)
        said = (generation.text, generation.reasoning, generation.finish_reason, "".join(generation.tokens or ()))
        if any(self._redact.finds_key(str(part)) for part in said):
            return Failure(f"{server.name}: the reply repeats the API key, so it is not stored")
        if reply.get("system_fingerprint"):
            self._facts["server"] = self._redact(str(reply["system_fingerprint"]))
        if server.is_vllm and generation.token_ids and (prompt := reply.get("prompt_token_ids")):
            tail = await self._helper(server, "detokenize", tokens=prompt[-TAIL_TOKENS // 2 :])
            return replace(generation, prompt_ids=tuple(prompt), prompt_tail=tail["prompt"])
        return generation

    def _chat(self, server: _Server, request: Request) -> Json:
        body: Json = {"messages": request.messages + _second_turn(request.continuation)}
        if wanted := request.sampling.top_logprobs:
            # A sample from outside the top k displaces rank k, so ask for one more.
            body |= {"logprobs": True, "top_logprobs": min(wanted + 1, MAX_LOGPROBS)}
        if effort := request.template_kwargs.get("reasoning_effort"):
            body["reasoning_effort"] = effort
        if server.is_vllm or request.template_kwargs.keys() - {"reasoning_effort"}:
            body["chat_template_kwargs"] = request.template_kwargs
        if server.context and request.sampling.max_tokens >= server.context:
            # Left open, the cap is whatever the context has room for.
            body["max_tokens"] = None
        return body

    async def _helper(self, server: _Server, route: str, **body: Any) -> Json:
        key = repr((route, body))
        if key not in self._helpers:
            self._helpers[key] = await self._call(server, route, **body)
        return self._helpers[key]

    async def _call(self, server: _Server, route: str, **body: Any) -> Json:
        return await self._post(server, f"{server.root}/{route}", {"model": self._model_id, **body})

    @staticmethod
    async def _post(server: _Server, path: str, body: Json) -> Json:
        reply = await server.client.post(path, body=body, cast_to=object)
        if not isinstance(reply, dict):
            raise TypeError("the reply is not a JSON object")
        return reply


def _second_turn(continuation: Continuation | None) -> list[dict[str, str]]:
    if continuation is None:
        return []
    earlier = continuation.generation
    so_far = "".join(earlier.tokens[: continuation.position]) if earlier.tokens else earlier.text
    return [
        {"role": "assistant", "content": so_far or earlier.reasoning or ""},
        {"role": "user", "content": "Stop here. Reply with your best final answer and nothing else."},
    ]
