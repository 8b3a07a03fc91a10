import json
import signal
import subprocess

import pytest
from tests.support.commands import format_flags, run_deadpan, wait_until
from tests.support.media import create_image_bytes, create_inline_media
from tests.support.media_server import serve_media
from tests.support.pausing import build_pausing_command, is_paused
from tests.support.poison import POISON


@pytest.mark.parametrize("content", [True, False])
def test_redrive_keeps_the_source_and_skips_edited_or_deleted_posts(open_streams, tiny_assets, content):
    streams = open_streams(partitions=1)
    poisoned = [{"id": name, "text": f"{POISON} {name}"} for name in ("kept", "edited", "deleted")]
    streams.send([*poisoned, (b"bad", b"{"), {"id": "edited", "text": "fine"}, (b"deleted", None)])
    streams.start_worker(no_dead_letter_content=None if content else True)
    assert {"record" in dead_letter for dead_letter in streams.wait_until_drained()[1]} == {content}
    fixed_options = streams.options | {"triton": None, "model": tiny_assets.directory / "unpoisoned"}
    assert json.loads(run_deadpan("redrive", **fixed_options).stdout) == {
        "rescored": 1,
        "superseded": 2,
        "still_rejected": 1,
    }
    latest = streams.read_json("output")[-1]
    assert (latest["post_id"], latest["source"]) == ("kept", streams.read_json("dead_letters")[0]["source"])


def test_redrive_retries_skipped_and_forbidden_media_once(open_streams, default_triton):
    streams = open_streams(partitions=1, triton=default_triton)
    with serve_media() as server:
        skipped = {"id": 1, "text": "look", "media": [create_inline_media(create_image_bytes())]}
        forbidden = {"id": 2, "text": "look", "media": server.create_media("/image")}
        for post, media in ((skipped, "off"), (forbidden, "on")):
            streams.send([post, {"id": 3, "text": "plain"}])
            worker = streams.start_worker(media=media)
            verdicts, _ = streams.wait_until_drained()
            worker.stop()
        originals = {verdict["post_id"]: verdict for verdict in verdicts}
        assert [originals[post_id]["skipped"][0]["code"] for post_id in "12"] == ["media_off", "forbidden_address"]
        options = streams.options | {"media_hosts": server.host}
        assert json.loads(run_deadpan("redrive", **options).stdout) == {"rescored": 2}
        assert json.loads(run_deadpan("redrive", **options).stdout) == {}
    for verdict in streams.read_json("output")[-2:]:
        original = originals[verdict["post_id"]]
        assert verdict["source"] == original["source"] and verdict["id"] != original["id"]
        assert "image" in verdict["used"] and (original.get("revision"), verdict["revision"]) == (None, 1)


@pytest.fixture
def failed_streams(open_streams, tmp_path):
    """Three dead-lettered posts, and the options of a redrive whose mapping makes them valid."""
    streams = open_streams()
    streams.send([{"id": post_id, "text": ["not a string"]} for post_id in "abc"], partition=0)
    streams.start_worker(threshold=0.77, base_rate=0.5)
    streams.wait_until_committed()
    (tmp_path / "mapping.toml").write_text('text = "to_string(text)"')
    return streams, streams.options | {"mapping": tmp_path / "mapping.toml"}


def test_redrive_does_not_overwrite_an_edit_or_delete_that_arrives_during_its_write(failed_streams):
    streams, options = failed_streams
    command = [*build_pausing_command("socket_write"), "redrive", *format_flags(**options)]
    with subprocess.Popen(command) as redrive:
        try:
            wait_until(lambda: is_paused(redrive))
            streams.send([{"id": "a", "text": "edited"}], partition=0)
            streams.send([{"id": "b", "deleted": True}], partition=1)
            streams.wait_until_committed()
        finally:
            redrive.send_signal(signal.SIGCONT)
    assert redrive.returncode == 0 and streams.find_stale_posts() == []


def test_redrive_republishes_no_post_whose_tombstone_has_expired(failed_streams):
    streams, options = failed_streams
    streams.send([{"id": "a", "deleted": True}], partition=0)
    streams.wait_until_committed()
    streams.delete_records("output")
    assert json.loads(run_deadpan("redrive", **options).stdout) == {"rescored": 2, "superseded": 1}
    assert {verdict["post_id"] for verdict in streams.read_json("output")} == {"b", "c"}
    streams.delete_records("output")
    streams.delete_records("input")
    assert json.loads(run_deadpan("redrive", **options).stdout) == {"no_longer_stored": 3}


def test_redrive_outlasts_the_input_and_uses_the_workers_decision_settings(failed_streams):
    streams, options = failed_streams
    streams.delete_records("input")
    streams.send([{"id": "live", "text": "what a day"}])
    streams.wait_until_committed()
    assert "--base-rate" in run_deadpan("redrive", status=1, **options).stderr
    assert json.loads(run_deadpan("redrive", base_rate=0.5, **options).stdout) == {"rescored": 3}
    assert {verdict["sarcasm"]["threshold"] for verdict in streams.read_json("output")} == {0.77}
