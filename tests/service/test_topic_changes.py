import signal

from tests.support.streams import generate_posts

from deadpan.stack.kafka import create_topics


def test_recreated_input_topic_stops_the_worker_and_loses_no_post(open_streams):
    streams = open_streams(partitions=1)
    streams.send(generate_posts(40))
    worker = streams.start_worker(session_seconds=30)
    streams.wait_until_committed()
    worker.process.send_signal(signal.SIGSTOP)
    streams.delete_topic("input")
    create_topics(streams.brokers, [streams.topics["input"]], partitions=1)
    posts = generate_posts(80, seed=1)
    streams.send(posts)
    worker.process.send_signal(signal.SIGCONT)
    assert worker.process.wait(60) == 1 and "--input" in worker.log and "deleted and recreated" in worker.log
    assert streams.fetch_offsets() == {0: (0, 80)}

    streams.start_worker()
    streams.wait_until_committed()
    assert {verdict["post_id"] for verdict in streams.read_json("output")} >= {post["id"] for post in posts}


def test_deleted_output_topic_stops_the_worker_and_is_not_created_again(open_streams):
    streams = open_streams(partitions=1)
    streams.send(generate_posts(5))
    worker = streams.start_worker()
    streams.wait_until_committed()
    streams.delete_topic("output")
    streams.send(generate_posts(5, seed=1))
    assert worker.process.wait(60) == 1 and f"--output: the topic {streams.topics['output']} was deleted." in worker.log
    assert streams.fetch_offsets() == {0: (5, 10)}
    assert streams.topics["output"] not in streams.call_admin("list_topics")
