"""An AI agent with a sandbox, and a session that survives a crash.

>>> reinsman.Agent().run("Why does the test fail?").text

This package starts the `reinsman` binary and passes messages to it. It decides nothing about what an agent does.
"""

from typing import TYPE_CHECKING

from ._agent import Agent
from ._tools import Tool, tool
from ._values import (
    Answer,
    Approval,
    Call,
    Change,
    Error,
    Event,
    Logged,
    Message,
    Notice,
    Output,
    Result,
    Rewound,
    Text,
    Tokens,
    Usage,
)

if TYPE_CHECKING:
    from ._async_agent import AsyncAgent
else:
    # asyncio is slow to import, and many programs do without it.
    def __getattr__(name):
        if name != "AsyncAgent":
            raise AttributeError(f"module 'reinsman' has no attribute {name!r}")
        from ._async_agent import AsyncAgent

        return AsyncAgent


__all__ = [
    "Agent",
    "Answer",
    "Approval",
    "AsyncAgent",
    "Call",
    "Change",
    "Error",
    "Event",
    "Logged",
    "Message",
    "Notice",
    "Output",
    "Result",
    "Rewound",
    "Text",
    "Tokens",
    "Tool",
    "Usage",
    "tool",
]
