"""An MCP server on the official SDK. Given `stream` or `json`, it serves HTTP and prints its port."""

import base64
import os
import socket
import sys

import anyio
import uvicorn
from mcp.server.mcpserver import Context, Image, MCPServer

server = MCPServer("test", log_level="CRITICAL")
started, cancelled = anyio.Event(), anyio.Event()


@server.tool()
async def add(a: int, b: int, context: Context) -> int:
    """Adds two numbers."""
    await context.report_progress(1, 2)
    return a + b


@server.tool()
def picture(png: str) -> Image:
    return Image(data=base64.b64decode(png), format="png")


@server.tool()
async def hang() -> None:
    started.set()
    try:
        await anyio.sleep_forever()
    finally:
        cancelled.set()


@server.tool()
async def wait_until(event: str) -> str:
    await {"started": started, "cancelled": cancelled}[event].wait()
    return event


@server.tool()
def die() -> None:
    os._exit(1)


if len(sys.argv) == 1:
    server.run()
else:
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    app = server.streamable_http_app(json_response=sys.argv[1] == "json")
    uvicorn.Server(uvicorn.Config(app, log_level="critical")).run([listener])
