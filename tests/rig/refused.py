"""All that the SDK can ask for and reinsman refuses: for each, a resource to create, its fields, and the path named."""

from .definitions import Json

MODEL = "claude-opus-4-6"
ADVISOR = {"type": "advisor", "model": MODEL}


def _features(**features: Json) -> Json:
    return {"multiagent": {"type": "multiagent_20261001", **features}}


REFUSED: dict[str, tuple[str, Json, str]] = {
    "execution_identity.type=aws_role": (
        "agents",
        {"execution_identity": {"type": "aws_role", "role_arn": "arn:aws:iam::123456789012:role/agent"}},
        "execution_identity.type",
    ),
    "agents.type=advisor": (
        "agents",
        {"multiagent": {"type": "coordinator", "agents": [ADVISOR]}},
        "multiagent.agents[0].type",
    ),
    "advisor.type=enabled": ("agents", _features(advisor={**ADVISOR, "type": "enabled"}), "multiagent.advisor.type"),
    "scope=account": ("environments", {"scope": "account"}, "scope"),
    "async_tools.type=enabled": ("sessions", {"async_tools": {"type": "enabled"}}, "async_tools.type"),
    "content.type=redacted": (
        "sessions",
        {"initial_events": [{"type": "user.message", "content": [{"type": "redacted"}]}]},
        "initial_events[0].content[0].type",
    ),
}
