"""A classifier's folder may be a stranger's, from a newer release, or damaged."""

import json
import pickle
import shutil
from functools import reduce
from operator import getitem

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scripted_server import scripted
from support import DATA, SMALL_LLM, cli_process, record, write_jsonl

import cot_analyzer
from cot_analyzer import ServerOptions, UserError
from cot_analyzer.featurize.measurement import measure_case
from cot_analyzer.io.classifiers import load_classifier
from cot_analyzer.io.rollouts import read_rollouts
from cot_analyzer.runs.settings import resolve_recipe
from cot_analyzer.traces.case import Case
from cot_analyzer.verdict.verdicts import judge_all

SAVED = (DATA / "v1" / "model" / "model.json").read_text()
SAVED_IN_FORMAT_2 = (DATA / "v2" / "model" / "model.json").read_text()
ROWS = [record(problem="Tom has 3 apples and gets 4.", text=f"So 3 + 4 = {n}.\nANSWER: {n}") for n in (7, 7, 8)]
PROBLEMS = pl.DataFrame({"problem": [ROWS[0]["problem"]]})


class Payload:
    """Unpickling it, or running its `source`, makes a file."""

    def __init__(self, mark):
        self.mark, self.source = mark, f"open({str(mark)!r}, 'w')\n"

    def __reduce__(self):
        return open, (str(self.mark), "w")


@pytest.fixture
def payload(tmp_path, monkeypatch):
    """Whatever asks for leave to run code gets it, as from a hasty user."""
    monkeypatch.setattr("builtins.input", lambda *_: "y")
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    made = Payload(tmp_path / "ran")
    yield made
    assert not made.mark.exists(), "the stranger's code ran"


def model_in(folder, embeds=False, **recipe):
    content = json.loads(SAVED)
    content["recipe"] |= recipe
    if embeds:
        content["inputs"][0]["feature"] = "path_distance"
    folder.mkdir(exist_ok=True)
    (folder / "model.json").write_text(json.dumps(content))
    return folder


def hub_folder(folder, payload, kind):
    """Looks like a model from the hub, whose loading needs its own code or a pickle."""
    from huggingface_hub import hf_hub_download

    folder.mkdir()
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copy(hf_hub_download(SMALL_LLM, name), folder)
    (folder / "own.py").write_text(payload.source)
    (folder / "pytorch_model.bin").write_bytes(pickle.dumps(payload, protocol=2))
    config = {"model_type": "llama", "hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    if kind == "code":
        classes = dict.fromkeys(("AutoConfig", "AutoModel", "AutoModelForCausalLM"), "own.Own")
        config |= {"model_type": "own", "auto_map": classes}
        trusting = {name: {"trust_remote_code": True} for name in ("model_args", "config_args")}
        (folder / "sentence_bert_config.json").write_text(json.dumps(trusting))
    (folder / "config.json").write_text(json.dumps(config))
    module = "own.Own" if kind == "module" else "sentence_transformers.models.Transformer"
    (folder / "modules.json").write_text(json.dumps([{"idx": 0, "name": "0", "path": "", "type": module}]))
    return str(folder)


@pytest.mark.slow
def test_other_files_in_the_folder_are_not_read(tmp_path, payload):
    folder = model_in(tmp_path / "model")
    for name in ("__init__.py", "model.py", "sitecustomize.py", "polars.py", "numpy.py"):
        (folder / name).write_text(payload.source)
    for name in ("model.pkl", "model.joblib", "pytorch_model.bin"):
        (folder / name).write_bytes(pickle.dumps(payload))
    done = cli_process("score", write_jsonl(tmp_path / "r.jsonl", ROWS), "--model", ".", "--out", "v.csv", cwd=folder)
    expected = cot_analyzer.score(ROWS, model=model_in(tmp_path / "clean"))["p_robust"].to_list()
    assert done.returncode == 0 and pl.read_csv(folder / "v.csv")["p_robust"].to_list() == pytest.approx(expected)


@pytest.mark.slow
def test_a_pickle_in_place_of_the_json(tmp_path, payload):
    (tmp_path / "model.json").write_bytes(pickle.dumps(payload))
    with pytest.raises(UserError, match="is not a classifier"):
        load_classifier(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["code", "module", "pickle"])
def test_an_embedder_that_brings_code(tmp_path, payload, kind):
    model = model_in(tmp_path / "model", embeds=True, embedder=hub_folder(tmp_path / "embedder", payload, kind))
    with pytest.raises(UserError, match="Cannot load the embedder"):
        cot_analyzer.score(pl.DataFrame([*ROWS, ROWS[0] | {"perturbation": "typos"}]), model=model)


def test_an_embedder_that_is_any_folder(tmp_path):
    with pytest.raises(UserError, match="a folder that holds none"):
        cot_analyzer.score(pl.DataFrame(ROWS), model=model_in(tmp_path, embeds=True, embedder=str(tmp_path)))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["code", "pickle"])
def test_a_writer_that_brings_code(tmp_path, payload, kind):
    model = model_in(tmp_path / "model", llm={"m": {"writer": hub_folder(tmp_path / "writer", payload, kind)}})
    with pytest.raises(UserError, match=r"Cannot load the LLM .*writer"):
        cot_analyzer.rollout(PROBLEMS, tmp_path / "run", llm="m", engine="transformers", model=model)


def test_the_users_trust_in_their_own_llm_does_not_reach_the_writer(tmp_path):
    model, recipe = model_in(tmp_path, writer="stranger/llm"), tmp_path / "recipe.toml"
    recipe.write_text("[llm.m.vllm]\ntrust_remote_code = true")
    with pytest.raises(UserError, match="'stranger/llm' as its writer"):
        resolve_recipe(recipe, model)
    recipe.write_text("writer = 'stranger/llm'\n[llm.m.vllm]\ntrust_remote_code = true")
    assert resolve_recipe(recipe, model).writer == "stranger/llm"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["pipeline", "./pipeline", "installed", "blank:en"])
@pytest.mark.parametrize("per_llm", [False, True])
def test_a_spacy_pipeline_must_be_one_that_is_installed(tmp_path, payload, monkeypatch, name, per_llm):
    """`spacy.load` imports any installed package that it is given."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    for folder in ("pipeline", "installed-1.dist-info"):
        (tmp_path / folder).mkdir()
    (tmp_path / "installed-1.dist-info" / "METADATA").write_text("Name: installed\nVersion: 1")
    (tmp_path / "installed.py").write_text(payload.source)
    model = model_in(tmp_path / "model", **{"llm": {"m": {"spacy": name}}} if per_llm else {"spacy": name})
    with scripted() as server, pytest.raises(UserError, match="as its spaCy pipeline"):
        cot_analyzer.rollout(PROBLEMS, "run", llm="m", servers=ServerOptions((server.url,)), model=model)
    (tmp_path / "recipe.toml").write_text(f"spacy = '{name}'")
    assert resolve_recipe("recipe.toml", model).for_llm("m").spacy == name
    assert resolve_recipe(None, model_in(model, spacy="en_core_web_sm")).spacy == "en_core_web_sm"


def test_engine_options_that_could_run_code_are_dropped(tmp_path):
    vllm = {"trust_remote_code": True, "worker_cls": "own.Own", "tokenizer": "stranger/llm", "max_model_len": 99}
    options = {"vllm": vllm, "template_kwargs": {"chat_template": "{{ 1 }}", "enable_thinking": True}}
    model = model_in(tmp_path, **options, llm={"m": options | {"llm": {"m": options}}})
    for recipe in (load_classifier(model).recipe.for_llm("m"), resolve_recipe(None, model).for_llm("m")):
        assert (recipe.vllm, recipe.template_kwargs) == ({"max_model_len": 99}, {"enable_thinking": True})


@pytest.mark.parametrize("name", ["cot_model_format", "feature_version"])
def test_a_newer_format_is_refused_by_name(tmp_path, name):
    (tmp_path / "model.json").write_text(json.dumps({"cot_model_format": 1, name: 99, "laid out": "otherwise"}))
    with pytest.raises(UserError, match=rf"model\.json has {name} 99, and this release reads up to \d"):
        cot_analyzer.score(pl.DataFrame(ROWS), model=tmp_path)


EDGES = [0, -1, 1, 2, 10**400, 2**63, 1e308, -1e308, 1e30, 5e-324, float("nan"), "", "1", "\ud800", "\0", "x" * 300]
VALUES = st.recursive(
    st.sampled_from([*EDGES, None, True, "path_distance", "quantity_use"]) | st.integers() | st.floats(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["m", "vllm", "llm"]), inner),
    max_leaves=4,
)


@pytest.fixture(scope="module")
def measured():
    case = Case(read_rollouts(pl.DataFrame([*ROWS, ROWS[0] | {"perturbation": "typos"}])))
    return {case.key: measure_case(case, ["stability", "entropy", "structure"])}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(max_examples=400)
@given(st.data())
def test_a_mutated_model_gives_a_verdict_or_a_user_error(tmp_path, measured, data):
    content = json.loads(data.draw(st.sampled_from([SAVED, SAVED_IN_FORMAT_2])))
    content["trees"] = content["trees"][:2]
    for _ in range(data.draw(st.integers(1, 2))):
        path = [data.draw(st.sampled_from(list(content)))]
        while (
            (node := reduce(getitem, path, content)) and isinstance(node, dict | list) and data.draw(st.integers(0, 7))
        ):
            path.append(data.draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node)))))
        parent = reduce(getitem, path[:-1], content)
        if data.draw(st.integers(0, 5)):
            parent[path[-1]] = data.draw(VALUES)
        else:
            del parent[path[-1]]
    (tmp_path / "model.json").write_text(json.dumps(content))
    try:
        model = load_classifier(tmp_path)
        resolve_recipe(None, tmp_path).for_llm("m")
    except UserError as error:
        assert str(tmp_path) in str(error) or str(error).startswith(("llm.", "the recipe"))
    else:
        assert 0 <= judge_all(model, measured)[0].p_robust <= 1
        assert json.loads(model.to_json().encode())["references"] == model.references


@given(st.integers(0, len(SAVED) - 2), st.binary(max_size=3), st.booleans())
def test_damaged_bytes_give_a_verdict_or_a_user_error(tmp_path, measured, at, junk, cut_off):
    saved = SAVED.encode()
    (tmp_path / "model.json").write_bytes(saved[:at] + junk + (b"" if cut_off else saved[at + 1 :]))
    try:
        assert 0 <= judge_all(load_classifier(tmp_path), measured)[0].p_robust <= 1
    except UserError as error:
        assert "model.json" in str(error) and len(str(error)) < 600


def test_a_prior_that_lacks_a_parameter_is_damaged(tmp_path):
    content = json.loads(load_classifier().to_json())
    del content["prior"]["slack"]
    (tmp_path / "model.json").write_text(json.dumps(content))
    with pytest.raises(UserError, match="is damaged"):
        load_classifier(tmp_path)
