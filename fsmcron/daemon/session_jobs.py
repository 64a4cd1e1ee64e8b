"""Remove the jobs whose session has ended. Until then, their gate keeps them from firing."""

from fsmcron.base.platform import birth_of
from fsmcron.core.inputs import DeleteJob
from fsmcron.core.state import State
from fsmcron.daemon.worker import Worker


class SessionJobs(Worker):
    def on_chores(self, state: State, now: float) -> None:
        for id in sorted(state.jobs):
            job = state.flows[id].job
            if job and job.session and birth_of(job.session.pid) != job.session.born:
                self.context.post(DeleteJob(id))
