"""What people and agents are told about a job and its answers."""

import os
from contextlib import suppress
from typing import Any

from fsmcron.agents.run_files import ANSWER_FILE, OUTPUT_FILE
from fsmcron.base.regular import NotRegular, regular
from fsmcron.core.state import FlowState
from fsmcron.log.reader import Log
from fsmcron.schedule.zone import Zone
from fsmcron.views.history import Row, has_printed
from fsmcron.views.rights_text import rights_of

# An answer lands in an agent's context, where a whole build log does not belong.
ANSWER_BYTES = 16 * 1024


def job_facts(flow: FlowState, zone: Zone) -> dict[str, Any]:
    spec, job = flow.spec, flow.job
    assert spec and spec.schedule and job
    upcoming = [flow.fires, flow.wakeup.at if flow.wakeup else None]
    fires = min(filter(None, upcoming), default=None)
    return {
        "id": flow.id,
        "cron": spec.schedule.cron,
        "recurring": spec.schedule.at is None,
        "durable": job.session is None,
        "due": flow.due and zone.iso(flow.due),
        "next_fire": fires and zone.iso(fires),
        "expires": zone.iso(job.expires),
        "timezone": zone.name,
        "rights": rights_of(spec),
        "tier": spec.safety.tier if spec.is_agent else None,
        "allowed_tools": spec.safety.allowed_tools,
        "outside": spec.safety.grants.outside if spec.is_sandboxed else (),
        "directory": spec.context.directory or os.path.expanduser("~"),
    }


def answer_of(log: Log, row: Row) -> str | None:
    """An agent's answer or a command's output; once that is pruned, the log's excerpt."""
    name = ANSWER_FILE if row.report else OUTPUT_FILE
    with (
        suppress(FileNotFoundError, NotRegular),
        open(f"{log.home.run_folder(row.run or '')}/{name}", "rb", opener=regular) as file,
    ):
        start = file.read(ANSWER_BYTES // 2)
        cut = os.fstat(file.fileno()).st_size - ANSWER_BYTES
        if cut > 0:
            file.seek(cut, os.SEEK_CUR)
            start += f"\n[{cut} bytes are left out; see fsmcron logs {row.flow}]\n".encode()
        return (start + file.read(ANSWER_BYTES // 2)).decode(errors="replace").strip()
    if row.run and not has_printed(log, row.run):
        return ""
    return (row.report and row.report.answer) or None
