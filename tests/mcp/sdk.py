"""The official SDK's client, callable from a plain test."""

from contextlib import contextmanager

from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters


class Session:
    def __init__(self, portal, client):
        self._portal, self._client = portal, client

    def tools(self):
        return {tool.name: tool for tool in self._portal.call(self._client.list_tools).tools}

    def call(self, name, **arguments):
        result = self._portal.call(self._client.call_tool, name, arguments)
        assert not result.is_error, result.content[0].text
        return result.structured_content

    def refusal(self, name, **arguments):
        result = self._portal.call(self._client.call_tool, name, arguments)
        assert result.is_error, result.content[0].text
        return result.content[0].text


@contextmanager
def connect(world, *options, env=None):
    """By default the server gets only HOME and PATH, as from a wary client."""
    program, *args = world.command("mcp", "--home", world.home, *options)
    env = env or {name: world.env[name] for name in ("HOME", "PATH")}
    server = StdioServerParameters(command=program, args=args, env=env, cwd=world.user)
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(Client(server)) as client,
    ):
        yield Session(portal, client)
