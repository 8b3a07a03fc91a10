import os
from types import SimpleNamespace

import pytest
from hypothesis import settings

from deadpan import Scorer
from deadpan.settings import BuildSettings
from deadpan.stack import kafka, redis, triton
from deadpan.stack.launcher import Stack
from deadpan_training.artifacts.model import TrainedModel
from deadpan_training.config.loader import load_recipe
from deadpan_training.export.cached import build_full_repository
from deadpan_training.export.repository import export_model
from deadpan_training.trainers.trainer import Trainer
from tests.support import tiny
from tests.support.poison import create_poisoned_repository
from tests.support.streams import TRITONS, Streams

settings.register_profile("quick", derandomize=True, max_examples=150, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def tiny_assets(tmp_path_factory):
    directory = tmp_path_factory.mktemp("tiny")
    bert = tiny.write_bert(directory / "bert")
    recipe = tiny.write_recipe(directory / "tiny.toml", directory / "bert")
    return SimpleNamespace(directory=directory, bert=bert, recipe=recipe, data=tiny.write_source(directory / "posts"))


@pytest.fixture(scope="session")
def tiny_model(tiny_assets):
    Trainer(load_recipe(str(tiny_assets.recipe)), [tiny_assets.data], tiny_assets.directory / "model").run()
    return tiny_assets.directory / "model"


@pytest.fixture(scope="session")
def tiny_repository(tiny_assets, tiny_model):
    """It fails on any post that holds POISON."""
    export_model(TrainedModel(str(tiny_model)), tiny_assets.directory / "unpoisoned", BuildSettings(device="cpu"))
    return create_poisoned_repository(tiny_assets.directory / "unpoisoned", tiny_assets.directory / "repository")


@pytest.fixture(scope="session")
def tiny_scorer(tiny_repository):
    with Scorer(tiny_repository) as scorer:
        yield scorer


@pytest.fixture(scope="session")
def scorer():
    with Scorer() as scorer:
        yield scorer


@pytest.fixture(scope="session")
def shared_stack():
    with Stack() as stack:
        yield stack


@pytest.fixture
def stack():
    """For servers that a test injects faults into."""
    with Stack() as stack:
        yield stack


@pytest.fixture(scope="session")
def brokers(shared_stack):
    if address := os.environ.get("DEADPAN_TEST_BROKERS"):
        return address
    cluster = kafka.Kafka(shared_stack.directory, properties={"message.max.bytes": 2**23})
    shared_stack.launch(*cluster.servers)
    return cluster.addresses["PLAINTEXT"]


@pytest.fixture(scope="session")
def redis_url(shared_stack):
    if url := os.environ.get("DEADPAN_TEST_REDIS"):
        return url
    shared_stack.launch(server := redis.Redis(shared_stack.directory))
    return server.url


@pytest.fixture(scope="session")
def start_triton():
    def start(stack, repository, options=()):
        if reason := triton.get_unsupported_reason():
            pytest.skip(reason)
        stack.launch(server := triton.Triton(stack.directory, repository, options))
        TRITONS[server.address] = server
        return server

    return start


@pytest.fixture(scope="session")
def tiny_triton(shared_stack, start_triton, tiny_repository):
    return start_triton(shared_stack, tiny_repository)


@pytest.fixture(scope="session")
def default_triton(shared_stack, start_triton):
    if address := os.environ.get("DEADPAN_TEST_TRITON"):
        return address
    return start_triton(shared_stack, build_full_repository("default", BuildSettings())).address


@pytest.fixture
def open_streams(request, tmp_path):
    """Fresh topics. Their workers use the tiny model on the shared Triton unless told otherwise."""

    def create_streams(brokers=None, **options):
        if "triton" not in options:
            options["triton"] = request.getfixturevalue("tiny_triton").address
        if server := TRITONS.get(options["triton"]):
            server.wait_until_ready()
        streams = Streams(brokers or request.getfixturevalue("brokers"), tmp_path, **options)
        request.addfinalizer(streams.close)
        return streams

    return create_streams


@pytest.fixture
def streams(open_streams):
    return open_streams()
