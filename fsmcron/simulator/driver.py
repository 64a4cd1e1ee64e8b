"""The daemon's loop on a fake clock, which leaps from deadline to deadline.

It takes the same turns as the daemon, and writes a real log.
"""

import os
import shutil
import tempfile
import time
from collections.abc import Callable, Sequence
from math import inf
from typing import Self

from fsmcron import __version__
from fsmcron.base.clock import FakeClock
from fsmcron.base.errors import UserError
from fsmcron.base.home import Home
from fsmcron.core import inputs as i
from fsmcron.core.events import Event, Extended, HealthAsked, KillOrdered, StepStarted
from fsmcron.core.state import State
from fsmcron.core.values import Alert, Caller, Payload, PullRequestStatus
from fsmcron.flow.config import Config
from fsmcron.flow.spec import Flow
from fsmcron.log.ledger import Ledger
from fsmcron.log.reader import Log
from fsmcron.log.turn import Mode, Turn, take_turn
from fsmcron.schedule.tzdb import FIRST_YEAR, load_zone
from fsmcron.schedule.zone import Zone
from fsmcron.simulator.fake_keeper import FakeKeeper
from fsmcron.simulator.fake_listing import FakeListings
from fsmcron.simulator.saved_home import save_files, save_output

YOU = Caller("you")
_ORDERS = frozenset((StepStarted, HealthAsked, KillOrdered, Extended))


class Simulator:
    """A machine with a home on it. Its daemon is down until `restart`. Times are epoch seconds.

    With `keep`, the home is that new folder, and is left behind; otherwise it is temporary.
    """

    def __init__(
        self, start: float, timezone: str = "UTC", keep: str | os.PathLike[str] | None = None
    ) -> None:
        self.clock = FakeClock(start)
        self.listings = FakeListings()
        self.keeper = FakeKeeper(
            lambda it: self.listings.listing(self.state.flows[it.flow or ""], it)
        )
        self.is_up = False
        self.alerts: list[Alert] = []
        self.delivers_alerts = True
        self.on_turn: Callable[[list[Event]], None] | None = None
        self._first_year = time.gmtime(start).tm_year - 1
        self._zone = self.zone_named(timezone)
        self._config = Config()
        self._files: dict[str, i.Define] = {}
        self._exits: list[i.Exit] = []
        self._waited_for: set[str] = set()
        self._restart_at = inf
        self._is_kept = bool(keep)
        if keep and os.path.lexists(keep) and os.listdir(keep):
            raise UserError(f"{os.fspath(keep)} is not empty; a simulation needs a new folder")
        self.home = Home(os.path.abspath(keep) if keep else tempfile.mkdtemp(prefix="fsmcron-"))
        self.home.create()
        self._ledger = Ledger(self.home, self.clock, durable=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @property
    def now(self) -> float:
        return self.clock.wall

    @property
    def state(self) -> State:
        """The live state. A restart replaces it, so ask again rather than keep it."""
        return self._ledger.state

    @property
    def log(self) -> Log:
        return self._ledger.log

    @property
    def next_deadline(self) -> float:
        """When the core next has something to decide, or infinity."""
        return self._ledger.next_deadline

    def zone_named(self, name: str) -> Zone:
        return (
            load_zone(name) if self._first_year >= FIRST_YEAR else load_zone(name, self._first_year)
        )

    def close(self) -> None:
        self._ledger.close()
        if self._is_kept:
            save_files(self.home, self._config, self._files.values())
        else:
            shutil.rmtree(self.home.path, ignore_errors=True)

    def see_file(self, change: i.Define | i.Undefine) -> None:
        """A flow's file has changed. A daemon that is down sees it when it starts."""
        if isinstance(change, i.Define):
            self._files[change.flow] = change
        else:
            self._files.pop(change.flow, None)
        self._tell([*self._zones_named_by([change]), change])

    def see_config(self, config: Config) -> None:
        self._config = config.without_secrets()
        self._tell([i.Configure(self._config)])

    def set_timezone(self, name: str) -> None:
        """Move the machine to another zone."""
        self._zone = self.zone_named(name)
        self._tell([i.SeeZone(self._zone, machine=True)])

    def submit(self, input: i.Input) -> list[Event]:
        """Give the core any input, and return what it decided. Raises UserError if it refuses.

        With the daemon down, this is a command that takes the writer's lock for itself.
        """
        if not self.is_up:
            self._reopen()
        events = self._turn(requests=[input]).answer()
        if isinstance(input, i.Stop):
            self.crash()
        self.run_until(self.now)
        return events

    def answer(self, verb: str, name: str, text: str = "Go on.") -> None:
        """Approve, reject or reply to a run, which is named by its id or its flow's."""
        state = self.state
        runs = {s.id: f for f in state.flows.values() for s in (*f.slots, *f.undelivered)}
        flow = runs.get(name) or state.find(name, past=True)
        run = name if name in runs else flow.run_meant()
        requests: dict[str, i.Request] = {
            "approve": i.Approve(flow.id, YOU, run),
            "reject": i.Reject(flow.id, YOU, run),
            "reply": i.Reply(flow.id, YOU, run, Payload("reply", text)),
        }
        self.submit(requests[verb])

    def close_pull_request(self, flow: str, *, merge: bool = False) -> None:
        """A person closes or merges the flow's oldest open pull request, on GitHub."""
        if not (urls := self.state.find(flow, past=True).pull_requests):
            raise UserError(f"{flow} has no open pull request")
        state = self.keeper.work.closed.setdefault(urls[0], "merged" if merge else "closed")
        self._tell([i.SeePullRequests(flow, (PullRequestStatus(urls[0], state),))])

    def crash(self, seconds: float = inf) -> None:
        """Kill the daemon. Runs go on. It is back after `seconds`, or at `restart`."""
        self.is_up, self._restart_at = False, self.clock.elapsed + seconds
        self._waited_for.clear()

    def restart(self) -> None:
        """Start a new daemon, which knows only what the log and the files say."""
        self._reopen()
        self.is_up, self._restart_at = True, inf
        self._turn(start=i.Start(version=__version__, defaults=Flow()), read_files=self._all_files)
        self.run_until(self.now)

    def suspend(self, seconds: float) -> None:
        self.clock.sleep(seconds)
        self._tell([])

    def step_clock(self, wall: float) -> None:
        self.clock.set(wall)
        self._tell([])

    def run_until(self, wall: float) -> None:
        """Stay awake until the wall clock shows `wall`, doing all that is due by then."""
        clock, keeper = self.clock, self.keeper
        while True:
            if self.is_up:
                deadline = self._ledger.next_deadline
                if deadline % 1 > 0:
                    deadline = _next_millisecond(deadline)
            else:
                deadline = round(clock.wall + self._restart_at - clock.elapsed, 3)
            if keeper.live:
                deadline = min(deadline, round(clock.wall + keeper.next_end - clock.awake, 3))
            if deadline > wall and deadline > clock.wall:
                break
            if deadline > clock.wall:
                clock.advance_to(deadline)
            if keeper.next_end <= clock.awake:
                self._reap()
            if self.is_up:
                self._turn()
                if (deadline := self._ledger.next_deadline) <= self._ledger.now:
                    raise AssertionError(f"the deadline {deadline} did not move on")
            elif self._restart_at < clock.elapsed + 0.001:
                self.restart()
        if wall > clock.wall:
            clock.advance_to(wall)

    def _reap(self) -> None:
        for process, exit in self.keeper.reap(self.clock.awake, self.now, self._zone):
            if self._is_kept:
                save_output(self.home, process)
            if not self.is_up and exit.step in self._waited_for:
                self._reopen()
                self._turn(news=[exit])  # `run --wait` is there to record it
            else:
                self._exits.append(exit)

    def _tell(self, inputs: Sequence[i.Input]) -> None:
        if self.is_up:
            self._turn(read_files=lambda _: inputs)
            self.run_until(self.now)

    def _all_files(self, state: State) -> list[i.Input]:
        files = self._files
        return [
            i.SeeZone(self._zone, machine=True),
            i.Configure(self._config),
            *self._zones_named_by(list(files.values())),
            *files.values(),
            *[i.Undefine(id) for id in state.flows if id not in files],
        ]

    def _turn(
        self,
        *,
        start: i.Start | None = None,
        news: Sequence[i.Input] = (),
        read_files: Callable[[State], Sequence[i.Input]] | None = None,
        requests: Sequence[i.Input] = (),
    ) -> Turn:
        mode = Mode.SERVING if self.is_up else Mode.RECORDING
        if self.is_up and self._exits:
            news, self._exits = [*self._exits, *news], []
        turn = take_turn(
            self._ledger, mode, start=start, news=news, read_files=read_files, requests=requests
        )
        self.listings.note(turn.events)
        for event in turn.events:
            if type(event) in _ORDERS:
                self._carry_out(event)
        if self.on_turn:
            self.on_turn(turn.events)
        outbox = self._ledger.core.state.outbox
        if outbox and self.is_up and self.delivers_alerts and not turn.stop:
            self.alerts += [pending.alert for pending in outbox.values()]
            self._turn(requests=[i.AlertResult(id) for id in outbox])
        return turn

    def _carry_out(self, order: Event) -> None:
        keeper, awake = self.keeper, self.clock.awake
        if isinstance(order, StepStarted):
            slot = self.state.flows[order.flow].slot(order.slot)
            keeper.start(order.step, order.flow, slot, awake)
        elif isinstance(order, HealthAsked):
            keeper.start(order.step, None, None, awake)
        elif isinstance(order, KillOrdered):
            keeper.kill(order.step, awake)
        elif isinstance(order, Extended):
            keeper.extend(order.step, order.seconds)
        if not self.is_up and isinstance(order, StepStarted | HealthAsked):
            self._waited_for.add(order.step)

    def _reopen(self) -> None:
        self._ledger.close()
        self._ledger = Ledger(self.home, self.clock, durable=False)

    def _zones_named_by(self, changes: Sequence[i.Define | i.Undefine]) -> list[i.SeeZone]:
        specs = (change.spec for change in changes if isinstance(change, i.Define))
        names = {spec.schedule.timezone for spec in specs if spec and spec.schedule}
        return [i.SeeZone(self.zone_named(name)) for name in sorted(filter(None, names))]


def _next_millisecond(instant: float) -> float:
    """The log keeps time in milliseconds, rounded down, so nothing is due before this."""
    rounded = round(instant, 3)
    return rounded if rounded >= instant else round(rounded + 0.001, 3)
