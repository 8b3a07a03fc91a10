import json

import pytest

from deadpan.errors import DeadpanError
from deadpan.media.content import load_content
from deadpan.media.limits import MediaError
from deadpan.schemas.mapping import FieldMapping
from deadpan.schemas.record import FilteredEvent, Record, parse_record

DID = "did:plc:writer"
IMAGES = {"images": [{"image": {"ref": {"$link": "bafyone"}}}, {"image": {"ref": {"$link": "bafytwo"}}}]}


def parse_jetstream_event(record=None, **commit):
    commit = {"operation": "create", "collection": "app.bsky.feed.post", "rkey": "3k", "record": record, **commit}
    result = parse_record({}, {"did": DID, "kind": "commit", "commit": commit}, None, FieldMapping.load("jetstream"))
    return result.content if isinstance(result, Record) else result


def test_reply_parent_id_equals_the_parents_id():
    parent = parse_jetstream_event({"text": "first", "langs": ["en"]})
    reply = parse_jetstream_event({"text": "second", "reply": {"parent": {"uri": f"at://{DID}/app.bsky.feed.post/3k"}}})
    assert (reply.parent_id, parent.lang, parent.media) == (parent.id, "en", [])


@pytest.mark.parametrize("embed", [IMAGES, {"record": {}, "media": IMAGES}])
def test_blobs_become_urls(embed):
    post = parse_jetstream_event({"text": "", "embed": embed})
    assert [media.url for media in post.media] == [
        f"https://cdn.bsky.app/img/feed_fullsize/plain/{DID}/{link}" for link in ("bafyone", "bafytwo")
    ]


def test_video_maps_to_its_thumbnail():
    (media,) = parse_jetstream_event({"embed": {"video": {"ref": {"$link": "bafyclip"}}}}).media
    assert media.url == f"https://video.bsky.app/watch/{DID}/bafyclip/thumbnail.jpg"


def test_delete_filtered_event_and_invalid_event():
    assert parse_jetstream_event(operation="delete").deleted
    assert parse_jetstream_event(collection="app.bsky.feed.like") == FilteredEvent()
    rejection = parse_jetstream_event(rkey={"private": 1})
    assert rejection.code == "invalid_post" and "private" not in rejection.message


@pytest.mark.parametrize(
    ("content", "cause"), [('txt = "a"', "txt"), ('text = "a.["', "text"), ("text = 3", "text"), ("=", "line")]
)
def test_invalid_mapping_error_names_the_cause(tmp_path, content, cause):
    (tmp_path / "mapping.toml").write_text(content)
    with pytest.raises(DeadpanError, match=f"`mapping=`.*{cause}"):
        FieldMapping.load(str(tmp_path / "mapping.toml"))


def parse_preset_event(preset, event):
    result = parse_record({}, json.dumps(event).encode(), None, FieldMapping.load(preset))
    return result.content if isinstance(result, Record) else result


def list_media(post):
    return ["unsupported" if item.unsupported else item.url.split(f"{DID}/")[-1] for item in post.media]


BLOB = {"$type": "blob", "ref": {"$link": "bafyone"}, "mimeType": "image/png", "size": 1}
LEGACY_BLOB = {"cid": "bafyold", "mimeType": "image/png"}
QUOTED_POST = {"record": {"uri": "at://did:plc:other/app.bsky.feed.post/1", "cid": "bafy"}}
POLL = {"$type": "com.example.poll", "options": ["a"]}


@pytest.mark.parametrize(
    ("embed", "expected"),
    [
        ({"images": [{"image": LEGACY_BLOB}, {"image": BLOB}]}, ["bafyold", "bafyone"]),
        ({"items": [{"image": BLOB}, {"$type": "app.bsky.embed.gallery#sound"}]}, ["bafyone", "unsupported"]),
        ({"external": {"uri": "https://a.example", "thumb": BLOB}}, ["bafyone"]),
        ({"external": {"uri": "https://a.example"}}, []),
        ({"video": LEGACY_BLOB}, ["bafyold/thumbnail.jpg"]),
        (QUOTED_POST, []),
        (POLL, ["unsupported"]),
        ({"record": QUOTED_POST, "media": POLL}, ["unsupported"]),
    ],
)
def test_jetstream_embed_gives_media(embed, expected):
    assert list_media(parse_jetstream_event({"text": "a", "embed": embed})) == expected


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        ({"embed": QUOTED_POST}, QUOTED_POST["record"]["uri"]),
        ({"embed": {"record": QUOTED_POST, "media": IMAGES}}, QUOTED_POST["record"]["uri"]),
        ({"embed": QUOTED_POST, "reply": {"parent": {"uri": "at://parent"}}}, "at://parent"),
        ({"embed": {"record": {"uri": "at://did:plc:other/app.bsky.graph.list/1"}}}, None),
    ],
)
def test_jetstream_quoted_post_is_the_parent_unless_it_is_a_reply(record, expected):
    assert parse_jetstream_event(record).parent_id == expected


@pytest.mark.parametrize("operation", ["create", "update", "delete"])
def test_subscribe_events_message_gives_the_legacy_events_post(operation):
    record = None if operation == "delete" else {"text": "a", "langs": ["en"], "embed": IMAGES}
    meta = {"did": DID, "seq": 7, "time": "2027-01-01T00:00:00.000001Z"}
    payload = {"operation": operation, "collection": "app.bsky.feed.post", "rkey": "3k", "record": record, **meta}
    expected = parse_jetstream_event(record, operation=operation).model_copy(update={"meta": meta})
    assert parse_preset_event("jetstream", {"$type": "message", "payload": payload}) == expected
    assert parse_preset_event("jetstream", payload) == expected


def test_legacy_jetstream_meta_is_unchanged():
    commit = {"operation": "delete", "collection": "app.bsky.feed.post", "rkey": "3k"}
    meta = {"did": DID, "time_us": 5}
    assert parse_preset_event("jetstream", {"kind": "commit", "commit": commit, **meta}).meta == meta


@pytest.mark.parametrize(
    ("preset", "event"),
    [
        ("jetstream", {"did": DID, "kind": "account", "account": {"active": False, "status": "deleted"}}),
        ("jetstream", {"$type": "message", "payload": {"did": DID, "account": {"active": False, "status": "deleted"}}}),
        ("jetstream", {"$type": "error", "error": "ConsumerTooSlow"}),
        ("mastodon", {"id": "2", "content": "", "reblog": {"id": "1", "content": "<p>a</p>"}}),
        ("mastodon", {"event": "announcement", "payload": '{"id": "1", "content": "<p>a</p>"}'}),
        ("mastodon", {"event": "announcement.delete", "payload": "1"}),
        ("mastodon", {"event": "filters_changed"}),
    ],
)
def test_other_platform_events_are_filtered(preset, event):
    assert parse_preset_event(preset, event) == FilteredEvent()


STATUS = {"id": "10", "content": "<p>a</p>", "spoiler_text": "", "language": "en", "account": {"id": "3"}, "text": None}


@pytest.mark.parametrize("event_name", ["update", "status.update"])
@pytest.mark.parametrize("encode", [json.dumps, dict])
def test_mastodon_stream_message_gives_its_status(event_name, encode):
    post = parse_preset_event("mastodon", {"stream": ["public"], "event": event_name, "payload": encode(STATUS)})
    assert post == parse_preset_event("mastodon", STATUS)
    assert (post.id, post.text, post.lang, post.media, post.context) == ("10", "<p>a</p>", "en", [], [])
    assert not post.deleted and post.meta["account_id"] == "3"


def test_mastodon_delete_and_invalid_payload():
    post = parse_preset_event("mastodon", {"event": "delete", "payload": "10"})
    assert (post.id, post.deleted) == ("10", True)
    assert parse_preset_event("mastodon", {"event": "update", "payload": "{"}).code == "invalid_json"


def test_mastodon_parent_and_content_warning():
    quote = {"state": "accepted", "quoted_status": {"id": "8", "content": "<p>b</p>"}}
    quoting = parse_preset_event("mastodon", STATUS | {"quote": quote, "spoiler_text": "news"})
    assert (quoting.parent_id, quoting.context, quoting.text) == ("8", ["<p>b</p>"], "<p>a</p><p>news</p>")
    reply = parse_preset_event("mastodon", STATUS | {"quote": quote, "in_reply_to_id": "9"})
    assert (reply.parent_id, reply.context) == ("9", [])


def test_mastodon_attachments_give_media():
    attachments = [
        {"type": kind, "url": kind, "preview_url": "preview"} for kind in ("image", "gifv", "video", "audio", "unknown")
    ]
    attachments += [
        {
            "type": "video",
            "url": "clip",
            "preview_url": "still",
            "meta": {"original": {"duration": seconds, "bitrate": 900_000}},
        }
        for seconds in (12.5, 300)
    ]
    status = STATUS | {"content": "", "card": {"image": "card"}}
    post = parse_preset_event("mastodon", status | {"media_attachments": attachments})
    assert list_media(post) == ["image", "gifv", "preview", "audio", "unsupported", "clip", "still"]
    assert list_media(parse_preset_event("mastodon", status | {"poll": {"id": "1"}})) == ["card", "unsupported"]


async def test_unsupported_embed_is_skipped():
    (item,) = parse_jetstream_event({"embed": POLL}).media
    with pytest.raises(MediaError) as raised:
        await load_content(item, None, None)
    assert raised.value.code == "unsupported_embed"
