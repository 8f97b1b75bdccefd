"""What an agent gives its caller. The binary's `stdio/output.rs` names the same fields."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar, get_args

if TYPE_CHECKING:
    import typing_extensions

    T = typing_extensions.TypeVar("T", default=Any)
else:
    T = TypeVar("T")

Json = dict[str, Any]
ErrorKind = Literal["invalid", "session", "clash", "model", "store", "no_result", "stopped", "process"]
OnClash = Literal["refuse", "keep_mine", "overwrite"]


class Error(Exception):
    """Why an agent could not be made, or a turn not be finished. A failed tool is not one: the model reads that."""

    def __init__(self, message: str, kind: ErrorKind = "invalid") -> None:
        super().__init__(message)
        self.kind = kind


@dataclass
class Tokens:
    """`input_tokens` leaves out the cached ones."""

    input_tokens: int
    output_tokens: int
    cache_creation_input_tokens: int
    cache_read_input_tokens: int


@dataclass
class Answer(Generic[T]):
    """How a turn ended. `output` is the typed result, if one was asked for, and `cost` is in US dollars."""

    text: str
    output: T
    stop: Literal["done", "limit", "paused", "cancelled", "refused"]
    tokens: Tokens
    cost: float
    session_id: str

    def __str__(self) -> str:
        return self.text


@dataclass
class Text:
    """More of the message that the model is writing. It is a preview: it may stop early or start again."""

    text: str


@dataclass
class Message:
    """A whole message of the model's."""

    text: str


@dataclass
class Call:
    """The model, or a subagent's, has called a tool. `server` is the MCP server that has it, if one does."""

    id: str
    tool: str
    server: str | None
    input: Json
    by_subagent: bool


@dataclass
class Output:
    """The end of what a running command has printed. It is a preview, and replaces the one before."""

    call_id: str
    text: str


@dataclass
class Result:
    """A call has ended, and the model is given this text."""

    call_id: str
    text: str
    is_error: bool


@dataclass
class Usage:
    """All that the turn has used so far."""

    tokens: Tokens
    cost: float


@dataclass
class Notice:
    """Something that a person may want to be told."""

    kind: Literal["warning", "retrying", "phase", "compacted", "remembered", "downloading", "starting"]
    text: str


@dataclass
class Logged:
    """An event that has reached the disk, as the HTTP API shows it."""

    event: Json


Event = Text | Message | Call | Output | Result | Usage | Notice | Logged


@dataclass
class Approval:
    """May this call run, or may this host, which is not listed, be reached?"""

    call: Call | None
    host: str | None
    reason: str


@dataclass
class Change:
    """What happened at one path, which is relative to the directory."""

    kind: Literal["added", "modified", "removed", "lost"]
    path: str


@dataclass
class Rewound:
    """What an undo or a redo did. `outside_effects` are what the work did outside the sandbox, which stays done."""

    changes: list[Change]
    not_restored: list[str]
    remarks: list[str]
    outside_effects: list[str]


_TYPES = {kind.__name__.lower(): kind for kind in (Answer, *get_args(Event))}


def read(fields: Json) -> Any:
    """The event or the answer that its `type` names."""
    if "tokens" in fields:
        fields["tokens"] = Tokens(**fields["tokens"])
    return _TYPES[fields.pop("type")](**fields)


def read_approval(fields: Json) -> Approval:
    return Approval(fields["call"] and read(fields["call"]), fields["host"], fields["reason"])


def read_rewound(fields: Json) -> Rewound:
    return Rewound([Change(**change) for change in fields.pop("changes")], **fields)


def result_of(line: Json) -> Any:
    if "error" in line:
        raise Error(**line["error"])
    return line["result"]
