"""The workers that a daemon runs."""

from fsmcron.base.platform import IS_MAC
from fsmcron.daemon.alerts.dispatcher import Dispatcher
from fsmcron.daemon.alerts.heartbeat import Heartbeat
from fsmcron.daemon.cleanup.worker import Cleanup
from fsmcron.daemon.dark_wake import DarkWake
from fsmcron.daemon.keep_awake import KeepAwake
from fsmcron.daemon.pull_requests import PullRequests
from fsmcron.daemon.session_jobs import SessionJobs
from fsmcron.daemon.triggers.worker import Triggers
from fsmcron.daemon.worker import Worker, WorkerContext


def all_workers(context: WorkerContext) -> list[Worker]:
    kinds = [Dispatcher, Heartbeat, Cleanup, Triggers, SessionJobs, KeepAwake, PullRequests]
    return [kind(context) for kind in ([*kinds, DarkWake] if IS_MAC else kinds)]
