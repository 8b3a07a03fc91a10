"""Runs deadpan so that it sends itself SIGSTOP just before one step. Usage: python pausing.py STEP ARGUMENTS..."""

import os
import pkgutil
import signal
import sys

import psutil
from aiokafka.protocol.produce import ProduceRequest

STEPS = {
    "parse": "deadpan.service.routing:JobRouter.create_jobs",
    "score": "deadpan.pipeline.pipeline:Pipeline.score_concurrently",
    "deliver": "deadpan.kafka.producer:ResultProducer.deliver",
    "socket_write": "aiokafka.conn:AIOKafkaConnection.send",
    "commit": "deadpan.kafka.assignment:OffsetTracker.mark_done",
}


def build_pausing_command(step):
    return [sys.executable, "-P", __file__, step]


def is_paused(process):
    assert process.poll() is None
    return psutil.Process(process.pid).status() == psutil.STATUS_STOPPED


def install_pause(step):
    class_name, method_name = STEPS[step].rsplit(".", 1)
    owner = pkgutil.resolve_name(class_name)
    method = getattr(owner, method_name)
    has_paused = False

    def pause_once(self, argument, *arguments, **options):
        nonlocal has_paused
        if argument and not has_paused and (step != "socket_write" or isinstance(argument, ProduceRequest)):
            has_paused = True
            os.kill(os.getpid(), signal.SIGSTOP)
        return method(self, argument, *arguments, **options)

    setattr(owner, method_name, pause_once)


if __name__ == "__main__":
    from deadpan.cli import main

    install_pause(sys.argv.pop(1))
    main()
