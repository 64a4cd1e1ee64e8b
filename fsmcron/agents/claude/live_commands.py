"""Keep the mount points of Claude Code's sandbox in place while any run has a command under way.

Left to itself, it makes them for each command and then removes them. Another run's command in the
same folder or repository would then not start, or would lose what was mounted there. It leaves
alone those that it finds. They cannot stay for the whole run, since one is git's `config.lock`.
"""

from collections.abc import Container, Sequence
from contextlib import ExitStack

from fsmcron.agents.records import Record
from fsmcron.sandbox.mount_points import empty_files


class LiveCommands:
    def __init__(self, mount_points: Sequence[str]) -> None:
        self._mount_points, self._held = mount_points, ExitStack()
        self._calls: set[str] = set()
        self._tasks: set[str] = set()

    def see(self, event: Record) -> None:
        """A hook's event, before it is answered. A call that was refused has no PostToolUse."""
        match event:
            case {"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_use_id": id}:
                if not self._calls and not self._tasks:
                    self._held.enter_context(empty_files(self._mount_points))
                self._calls.add(id)
            case {"hook_event_name": "PostToolUse", "tool_use_id": id, "tool_response": response}:
                self._calls.discard(id)
                if isinstance(response, dict) and (task := response.get("backgroundTaskId")):
                    self._tasks.add(task)
            case {"hook_event_name": "PostToolBatch", "tool_calls": calls}:
                self._calls -= {call["tool_use_id"] for call in calls}

    def release_if_idle(self, ended_tasks: Container[str]) -> None:
        self._tasks = {task for task in self._tasks if task not in ended_tasks}
        if not self._calls and not self._tasks:
            self.close()

    def close(self) -> None:
        self._held.close()
