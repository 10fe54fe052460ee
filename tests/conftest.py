import logging
import re
import sys

import pytest
from hypothesis import HealthCheck, settings
from small_corpus import GROUPS, corpus

import cot_analyzer

settings.register_profile(
    "full",
    derandomize=True,
    max_examples=150,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile("quick", settings.get_profile("full"), max_examples=30)


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="Leave out the slow tests, and try fewer examples.")


def pytest_configure(config):
    settings.load_profile("quick" if config.option.quick else "full")
    if config.option.quick:
        config.option.markexpr = "not slow"
        # As in the plain install, so a test that loads a model and is not marked as slow fails.
        sys.modules.update(transformers=None, sentence_transformers=None)


def pytest_ignore_collect(collection_path, config):
    """A quick run does not even import a module whose tests are all slow, since that would import torch."""
    if config.option.quick and collection_path.match("test_*.py"):
        return re.search(r"(?m)^pytestmark = .*mark\.slow", collection_path.read_text(encoding="utf-8")) and True
    return None


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COT_ANALYZER_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("OPENAI_API_KEY", raising=False)
        yield


@pytest.fixture
def notes(caplog):
    caplog.set_level(logging.INFO, logger="cot_analyzer")
    return caplog


@pytest.fixture(scope="session")
def tables():
    """The features and the labels of the small corpus."""
    rollouts = cot_analyzer.split(corpus(30))
    return cot_analyzer.features(rollouts, groups=GROUPS), cot_analyzer.label(rollouts)


@pytest.fixture(scope="session")
def trained(tables, tmp_path_factory):
    """The folder of a classifier of the small corpus, and its cross-validated result."""
    folder = tmp_path_factory.mktemp("model")
    return folder, cot_analyzer.train(*tables, folder)
