"""A scripted planner, generator and evaluator."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from .model import Call, Fault, Reply, Request, Script, bash, say, steps

CONTRACT = Reply(calls=[Call("submit_contract", {"steps": ["write it"], "criteria": ["the findings are ranked"]})])


def met(criterion: str, evidence: str = "read it") -> dict[str, Any]:
    return {"criterion": criterion, "met": True, "evidence": evidence}


def verdict(score: Any, **more: Any) -> Reply:
    fields = {"score": score, "feedback": f"feedback on {score}", "criteria": [met("the findings are ranked")]}
    return Reply(calls=[Call("submit_verdict", fields | more)])


def role(request: Request) -> str | None:
    """Who asks; None for side work."""
    if "submit_contract" in request.tools:
        return "planner"
    if "submit_verdict" in request.tools:
        return "evaluator"
    return "generator" if request.tools else None


def writes(*scores: float, path: str = "work") -> Script:
    """A generator whose attempts write these scores in turn."""
    left = list(scores)
    return lambda r: say("done") if r.step else Reply("private talk", bash(f"echo {left.pop(0)} > {path}").calls)


def reads(path: str = "work", judge: Callable[[float], Reply] = verdict) -> Script:
    """An evaluator that gives the score which it finds in the work, and spoils its copy."""
    look = bash(f"cat {path}; echo 10 > {path}; touch spoiled")
    return lambda r: judge(float(r.results[0].split()[0])) if r.step else look


@dataclass
class Team:
    generator: Script
    evaluator: Script = field(default_factory=reads)
    planner: Script = field(default_factory=lambda: steps(CONTRACT))

    def __call__(self, request: Request) -> Reply | Fault:
        asker = role(request)
        script: Script = getattr(self, asker) if asker else steps()
        return script(request)
