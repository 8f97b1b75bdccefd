"""All that the SDK can ask for and reinsman refuses: for each, a resource to create, its fields, and the path named."""

from .definitions import Json

REFUSED: dict[str, tuple[str, Json, str]] = {
    "execution_identity.type=aws_role": (
        "agents",
        {"execution_identity": {"type": "aws_role", "role_arn": "arn:aws:iam::123456789012:role/agent"}},
        "execution_identity.type",
    ),
    "scope=account": ("environments", {"scope": "account"}, "scope"),
    "async_tools.type=enabled": ("sessions", {"async_tools": {"type": "enabled"}}, "async_tools.type"),
    "content.type=redacted": (
        "sessions",
        {"initial_events": [{"type": "user.message", "content": [{"type": "redacted"}]}]},
        "initial_events[0].content[0].type",
    ),
}
