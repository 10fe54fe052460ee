"""Starts an engine by name."""

from importlib.util import find_spec

from cot_analyzer.engines.base import Engine
from cot_analyzer.engines.local_model import LocalModel
from cot_analyzer.engines.server_options import ServerOptions
from cot_analyzer.engines.transformers_engine import TransformersEngine
from cot_analyzer.engines.vllm.engine import VllmEngine
from cot_analyzer.errors import UserError
from cot_analyzer.recipe import Recipe

ENGINES = ("vllm", "server", "transformers")


def engine_name(name: str | None, servers: ServerOptions) -> str:
    """The engine to use.

    By default: the server if there is an address, else vLLM if it has a GPU, else transformers.
    """
    if name is None:
        if servers.urls:
            return "server"
        if find_spec("vllm"):
            import torch

            return "vllm" if torch.cuda.is_available() else "transformers"
        return "transformers"
    if name not in ENGINES:
        raise UserError(f"There is no engine {name}. Choose from {', '.join(ENGINES)}.")
    if servers.urls and name != "server":
        raise UserError(f"--url is for the server engine, not for {name}. Leave out one of the two.")
    return name


def start_engine(name: str, model_id: str, recipe: Recipe, servers: ServerOptions, may_ask: bool = True) -> Engine:
    """Loads the LLM, or connects to its servers.

    transformers asks before it runs an LLM's own code. Without `may_ask`, such an LLM is refused.
    """
    if name == "server":
        from cot_analyzer.engines.servers.engine import ServerEngine

        return ServerEngine(model_id, servers)
    if name == "vllm":
        return VllmEngine(model_id, recipe.vllm | ({"dtype": recipe.dtype} if recipe.dtype else {}), may_ask)
    local = LocalModel.load(model_id, dtype=recipe.dtype, trust_remote_code=None if may_ask else False)
    return TransformersEngine(local, recipe.batch_size, recipe.cuda_graphs)
