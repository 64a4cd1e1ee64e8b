"""Print how many events a second the eventsourcing library replays from SQLite, imports aside."""

import statistics
import time

from eventsourcing.application import Application
from eventsourcing.domain import Aggregate, event

EVENTS = 100_000
STORE = {"PERSISTENCE_MODULE": "eventsourcing.sqlite", "SQLITE_DBNAME": "events.db"}


class Task(Aggregate):
    def __init__(self):
        self.runs = 0

    @event("Finished")
    def finish(self, run: str, state: str, code: int):
        self.runs += 1
        self.state = state


application, task = Application(env=STORE), Task()
for number in range(1, EVENTS + 1):
    task.finish(f"run-{number:08}", "succeeded", 0)
    if number % 1000 == 0:
        application.save(task)
rates = []
for _ in range(3):
    began = time.perf_counter()
    fresh = Application(env=STORE)
    assert fresh.repository.get(task.id).runs == EVENTS
    rates.append(EVENTS / (time.perf_counter() - began))
print(statistics.median(rates))
