"""How long a session's first call takes, which starts its sandbox, with and without an environment's packages.

scripts/bench packages
"""

from __future__ import annotations

import statistics
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any

from rig import Model, Product, bash, steps, until_idle

ROUNDS = 30
LANGUAGES = {"pip": ["six==1.16.0"], "npm": ["is-number@7.0.0"]}
CASES = {"bare": {}, "pip, npm": LANGUAGES, "apt, pip, npm": {"apt": ["hello"], **LANGUAGES}}


def first_call_ms(product: Product, environment: Any) -> float:
    session = product.session(environment=environment)
    with product.api.sessions.events.stream(session.id, timeout=600) as stream:
        session.tell()
        call, result = (event for event in until_idle(stream) if event.type.startswith("agent.tool_"))
    assert not result.is_error, result
    product.api.sessions.delete(session.id)
    return float((result.processed_at - call.processed_at).total_seconds() * 1000)


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as root,
        closing(Model(steps(bash("true")))) as model,
        closing(Product(model, Path(root))) as product,
    ):
        configs: dict[str, Any] = {name: {"type": "cloud", "packages": wanted} for name, wanted in CASES.items()}
        environments = [product.api.environments.create(name=name, config=config) for name, config in configs.items()]
        rounds = [[first_call_ms(product, environment) for environment in environments] for _ in range(ROUNDS + 1)]
    for name, (install, *times) in zip(CASES, zip(*rounds, strict=True), strict=True):
        print(f"{name:16}first {install:6.0f} ms, then a median of {statistics.median(times):5.1f} ms")


if __name__ == "__main__":
    main()
