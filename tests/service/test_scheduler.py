from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from deadpan.service.scheduler import MAX_PENDING_BYTES, MAX_PENDING_RECORDS, Job, Lane, LaneLimits, Scheduler

LIMITS = {
    Lane.TEXT: LaneLimits(slot_count=2, batch_cost=3),
    Lane.MEDIA: LaneLimits(slot_count=2, batch_cost=1),
    Lane.ISOLATED: LaneLimits(slot_count=1, batch_cost=1),
}


def add_job(scheduler, post_id, lane=Lane.TEXT, parent_id=None, value=b""):
    job = Job(SimpleNamespace(key=None, value=value, headers=()), None, lane, 1, post_id, parent_id)
    scheduler.add_job(job)
    return job


def finish_batch(scheduler, batch):
    scheduler.release_slot(batch.lane)
    for job in batch.jobs:
        scheduler.finish_job(job)


POST_IDS = st.sampled_from("abcd")


@given(st.lists(st.tuples(POST_IDS, st.sampled_from([Lane.TEXT, Lane.MEDIA]), st.none() | POST_IDS)), st.randoms())
def test_every_job_finishes_once_after_the_earlier_jobs_of_its_post_and_parent(records, rng):
    scheduler = Scheduler(LIMITS)
    remaining = list(records)
    jobs = []
    running = []
    finished = []
    while remaining or running:
        if remaining and (not running or rng.random() < 0.6):
            jobs.append(add_job(scheduler, *remaining.pop(0)))
        else:
            batch = running.pop(rng.randrange(len(running)))
            if batch.lane is not Lane.ISOLATED and rng.random() < 0.2:
                scheduler.isolate_batch(batch)
            else:
                finish_batch(scheduler, batch)
                finished += batch.jobs
        running += scheduler.start_batches()
    assert sorted(finished, key=jobs.index) == jobs
    assert scheduler.pending_count == scheduler.in_flight_count == 0
    for index, job in enumerate(jobs):
        blockers = [earlier for earlier in jobs[:index] if earlier.post_id in (job.post_id, job.parent_id)]
        assert all(finished.index(blocker) < finished.index(job) for blocker in blockers)


def test_edits_of_one_post_share_a_batch():
    scheduler = Scheduler(LIMITS)
    edits = [add_job(scheduler, "a") for _ in range(4)]
    assert [batch.jobs for batch in scheduler.start_batches()] == [edits[:3]]


def test_waiting_media_causes_backpressure_only_at_the_record_or_byte_limit():
    scheduler = Scheduler(LIMITS)
    for post_id in "abc":
        add_job(scheduler, post_id, Lane.MEDIA)
    assert len(list(scheduler.start_batches())) == 2
    assert scheduler.get_capacity() == MAX_PENDING_RECORDS - 3
    add_job(scheduler, "d", Lane.MEDIA, value=bytes(MAX_PENDING_BYTES))
    assert scheduler.get_capacity() == 0


def test_draining_starts_only_jobs_that_precede_a_started_one():
    scheduler = Scheduler(LIMITS)
    jobs = [add_job(scheduler, post_id, Lane.MEDIA) for post_id in "aabc"]
    batches = list(scheduler.start_batches())
    scheduler.start_draining()
    for batch in batches:
        finish_batch(scheduler, batch)
    assert [batch.jobs for batch in scheduler.start_batches()] == [[jobs[1]]]
