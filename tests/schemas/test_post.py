import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from deadpan.schemas.mapping import FieldMapping
from deadpan.schemas.post import MAX_CONTEXT_MESSAGES, MAX_NESTING, MAX_RECORD_BYTES, MAX_TEXT_CHARACTERS, Post
from deadpan.schemas.record import Rejection, parse_record

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from([*Post.model_fields, "url"]), inner),
    max_leaves=8,
)


def parse_content(value):
    return parse_record({}, value if isinstance(value, bytes) else json.dumps(value).encode()).content


def test_null_is_absent_and_unknown_fields_are_ignored():
    assert parse_content({"id": 2**70, "text": None, "media": None, "extra": 1}) == Post(id=str(2**70))


def test_lone_surrogate_is_removed():
    assert parse_content(rb'{"id": "1", "text": "cut \ud83d"}').text == "cut "


@pytest.mark.parametrize(
    ("create_input", "code", "cause"),
    [
        (lambda: b"\xff\xfe\xfd", "invalid_json", "UTF-8"),
        (lambda: b'{"id": "private', "invalid_json", "not JSON"),
        (lambda: ["private"], "invalid_post", "object"),
        (lambda: {"text": "private"}, "invalid_post", "id"),
        (lambda: {"id": True}, "invalid_post", "id"),
        (lambda: {"id": 1, "context": "private"}, "invalid_post", "context"),
        (lambda: {"id": 1, "text": "a" * (MAX_TEXT_CHARACTERS + 1)}, "too_large", "text"),
        (lambda: {"id": 1, "context": ["a"] * (MAX_CONTEXT_MESSAGES + 1)}, "too_large", "context"),
        (lambda: b'{"id": 1, "meta": ' + b"[" * MAX_NESTING + b"]" * MAX_NESTING + b"}", "too_large", "nested"),
        (lambda: b"[" * 200_000, "too_large", "nested"),
        (lambda: b" " * (MAX_RECORD_BYTES + 1), "too_large", "bytes"),
    ],
)
def test_rejection_names_its_cause_and_no_content(create_input, code, cause):
    rejection = parse_content(create_input())
    assert rejection.code == code and cause in rejection.message and "private" not in rejection.message


@given(st.binary(max_size=60) | JSON)
def test_any_input_is_a_post_or_a_rejection(value):
    assert isinstance(parse_content(value), Post | Rejection)


@pytest.mark.parametrize("invalid", [{"context": 5}, {"text": "a" * (MAX_TEXT_CHARACTERS + 1)}, {"parent_id": []}])
def test_delete_needs_only_its_id(invalid):
    assert parse_content({"id": 1, "deleted": True, **invalid}) == Post(id="1", deleted=True)
    assert isinstance(parse_content({"id": 1, "deleted": False, **invalid}), Rejection)
    assert isinstance(parse_content({"deleted": True, **invalid}), Rejection)


def test_mapped_delete_ignores_an_expression_that_fails():
    mapping = FieldMapping({"id": "uuid", "deleted": "action == 'delete'", "text": "join(' ', words)"})
    assert parse_record({}, {"uuid": "a", "action": "delete"}, mapping=mapping).content == Post(id="a", deleted=True)
