"""The models that a server offers."""

import anthropic
import pytest

from rig.product import MODEL


def test_the_list_pages_through_the_models_that_have_a_key(shared):
    names = [model.id for model in shared.api.models.list(limit=1000)]
    assert "claude-sonnet-5-5" in names
    assert not any(name.startswith("bedrock/") for name in names)
    assert [model.id for model in shared.sdk.models.list(limit=7)] == names
    assert [model.id for model in shared.api.models.list(before_id=names[3], limit=2).data] == names[1:3]
    with pytest.raises(anthropic.BadRequestError, match="after_id"):
        shared.api.models.list(after_id="nothing")


def test_a_retired_model_is_listed_only_on_request(shared):
    name = "claude-sonnet-4-5"
    assert name not in [model.id for model in shared.api.models.list(limit=1000)]
    retired = {model.id: model for model in shared.api.models.list(limit=1000, lifecycle=["retired"])}
    assert {model.lifecycle for model in retired.values()} == {"retired"}
    assert retired[name].retires_at.date().isoformat() == "2026-11-30"


def test_a_model_is_described_by_any_name_that_an_agent_could_use(shared):
    assert shared.api.models.retrieve(MODEL).max_tokens == 64_000
    assert shared.sdk.models.retrieve(MODEL).max_tokens == 64_000
    assert shared.api.models.retrieve("ollama/qwen3:8b").max_input_tokens == 32_768
    with pytest.raises(anthropic.NotFoundError):
        shared.api.models.retrieve("claude-imaginary")
