"""The least that runs a command on a Temporal schedule: one workflow, one activity, one worker."""

import asyncio
import json
import time
from datetime import timedelta
from pathlib import Path

from temporalio import activity, client, workflow
from temporalio.worker import UnsandboxedWorkflowRunner, Worker


@activity.defn
async def shell(command: str) -> int:
    return await (await asyncio.create_subprocess_shell(command)).wait()


@workflow.defn
class Run:
    @workflow.run
    async def run(self, command: str) -> int:
        limit = timedelta(seconds=40)
        return await workflow.execute_activity(shell, command, start_to_close_timeout=limit)


async def connect():
    while True:
        try:
            server = await client.Client.connect("127.0.0.1:7233")
            await server.count_workflows()
            return server
        except Exception:  # the port opens a little before the server can answer
            await asyncio.sleep(0.1)


async def main():
    server = await connect()
    for number, (command, at) in enumerate(json.loads(Path("jobs.json").read_text())[0]):
        t = time.gmtime(at)
        fields = (t.tm_sec, t.tm_min, t.tm_hour, t.tm_mday, t.tm_mon)
        calendar = client.ScheduleCalendarSpec(*([client.ScheduleRange(each)] for each in fields))
        action = client.ScheduleActionStartWorkflow(
            Run.run, command, id=f"j{number}", task_queue="q"
        )
        schedule = client.Schedule(action, client.ScheduleSpec(calendars=[calendar]))
        await server.create_schedule(f"j{number}", schedule)
    runner = UnsandboxedWorkflowRunner()
    async with Worker(
        server, task_queue="q", workflows=[Run], activities=[shell], workflow_runner=runner
    ):
        Path("ready").touch()
        await asyncio.sleep(3600)


if __name__ == "__main__":
    asyncio.run(main())
