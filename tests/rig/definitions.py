"""Tools, settings and events that many cases send."""

from typing import Any

Json = dict[str, Any]

ASK_FIRST: Json = {"type": "agent_toolset_20260401", "default_config": {"permission_policy": {"type": "always_ask"}}}
WEATHER: Json = {
    "type": "custom",
    "name": "weather",
    "description": "The weather in a city",
    "input_schema": {"type": "object", "properties": {"city": {"type": "string"}}},
}
QUICK: Json = {"retry": {"attempts": 3, "initial_ms": 10, "max_ms": 20}}
INTERRUPT: Json = {"type": "user.interrupt"}


def budget(cents: int) -> Json:
    return {"type": "limit", "max_list_cost": {"amount": str(cents), "currency": "USD"}}


def confirmation(call: str, verdict: str = "allow", **more: Any) -> Json:
    return {"type": "user.tool_confirmation", "tool_use_id": call, "result": verdict, **more}


def result(call: str, text: str = "mild") -> Json:
    return {"type": "user.custom_tool_result", "custom_tool_use_id": call, "content": [{"type": "text", "text": text}]}
