"""The tools on the official SDK's stdio transport."""

import inspect
from typing import Any

import anyio
import anyio.to_thread
import msgspec
from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from fsmcron import __version__
from fsmcron.agents.vendor import SERVER_NAME
from fsmcron.base.errors import UserError
from fsmcron.mcp import schemas
from fsmcron.mcp.tools import Tools

NAME_CHARS = 60
_BY_NAME = {tool.__name__: tool for tool in schemas.TOOLS}


def serve(tools: Tools) -> None:
    """Until standard input closes."""
    anyio.run(_serve, tools)


async def _serve(tools: Tools) -> None:
    one_at_a_time = anyio.CapacityLimiter(1)

    async def list_tools(*_: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_describe(tool) for tool in schemas.TOOLS])

    async def call_tool(
        context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        client = context.session.client_params
        name = client.client_info.name[:NAME_CHARS] if client else "an agent"
        return await anyio.to_thread.run_sync(_call, tools, params, name, limiter=one_at_a_time)

    server = Server(
        SERVER_NAME,
        version=__version__,
        instructions=schemas.INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )
    async with stdio_server() as (reader, writer):
        await server.run(reader, writer, server.create_initialization_options())


def _describe(tool: type[schemas.Arguments]) -> types.Tool:
    schema = msgspec.json.schema_components([tool])[1][tool.__name__]
    return types.Tool(
        name=schema.pop("title"),
        description=inspect.cleandoc(schema.pop("description")),
        input_schema=schema,
        annotations=types.ToolAnnotations(read_only_hint=tool in schemas.READ_ONLY),
    )


def _call(tools: Tools, params: types.CallToolRequestParams, client: str) -> types.CallToolResult:
    try:
        if params.name not in _BY_NAME:
            raise UserError(f"there is no tool {params.name!r}; there are {', '.join(_BY_NAME)}")
        arguments = msgspec.convert(params.arguments or {}, _BY_NAME[params.name], strict=False)
        facts = tools.call(arguments, client)
    except (UserError, OSError, UnicodeError, msgspec.ValidationError) as error:
        return types.CallToolResult(content=[types.TextContent(text=str(error))], is_error=True)
    text = types.TextContent(text=msgspec.json.encode(facts).decode())
    return types.CallToolResult(content=[text], structured_content=facts)
