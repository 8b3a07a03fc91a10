from tests.support.pipeline_values import create_post

from deadpan.cache.memory import MemoryCache
from deadpan.observability.metrics import Metrics
from deadpan.pipeline.candidates import CandidateBuilder
from deadpan.pipeline.context import ContextStage
from deadpan.preprocessing.context import MAX_PARENT_CHARACTERS

PARENT = create_post(id="parent", text="the bus is late")
REPLY = create_post(id="reply", text="lovely", parent_id="parent")


def create_cache():
    return MemoryCache(60)


async def resolve_contexts(cache, posts, parent_lookup=True, joint_context=True):
    """Return each post's context messages and skipped codes, and apply the cache updates."""
    stage = ContextStage(cache, "model", Metrics(), parent_lookup=parent_lookup, joint_context=joint_context)
    builder = CandidateBuilder({}, split_long_texts=joint_context)
    contexts, cache_updates = await stage.resolve(posts, [builder.build_candidates(post, []) for post in posts])
    await cache.write(cache_updates)
    return [[*context.messages, *(part["code"] for part in context.skipped)] for context in contexts]


async def test_parent_in_the_same_batch_equals_one_in_an_earlier_batch():
    posts = [REPLY, PARENT, REPLY, create_post(id="parent", deleted=True), REPLY]
    expected = [["parent_not_found"], [], ["the bus is late"], [], ["parent_not_found"]]
    assert await resolve_contexts(create_cache(), posts) == expected
    cache = create_cache()
    assert [(await resolve_contexts(cache, [post]))[0] for post in posts] == expected


async def test_parent_from_another_topic_is_not_found():
    other_parent = create_post(topic="other", id="parent", text="the bus is late")
    assert await resolve_contexts(create_cache(), [other_parent, REPLY]) == [[], ["parent_not_found"]]


async def test_context_messages_take_precedence_over_the_parent_id():
    reply = create_post(text="lovely", parent_id="parent", context=["first", "second"])
    assert await resolve_contexts(create_cache(), [PARENT, reply]) == [[], ["second", "first"]]


async def test_quoted_lines_are_the_parent_when_there_is_no_other():
    text = "> the train is late\n> again\n\nlovely"
    posts = [create_post(text=text, **fields) for fields in ({}, {"parent_id": "unknown"}, {"parent_id": "parent"})]
    assert await resolve_contexts(create_cache(), [PARENT, *posts, create_post(text=text, context=["first"])]) == [
        [],
        ["the train is late again"],
        ["the train is late again", "parent_not_found"],
        ["the bus is late"],
        ["first"],
    ]


async def test_disabled_lookup_stores_no_parent():
    cache = create_cache()
    assert await resolve_contexts(cache, [PARENT, REPLY], parent_lookup=False) == [[], ["parent_lookup_off"]]
    assert await resolve_contexts(cache, [REPLY]) == [["parent_not_found"]]


async def test_only_the_part_of_a_parent_that_the_model_reads_is_stored():
    text = "the bus is late " * 99 + "again"
    posts = [create_post(id="parent", text=text), REPLY]
    assert await resolve_contexts(create_cache(), posts) == [[], [text[:MAX_PARENT_CHARACTERS]]]
    assert await resolve_contexts(create_cache(), posts, joint_context=False) == [[], [text]]
