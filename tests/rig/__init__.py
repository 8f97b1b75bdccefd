"""A black-box rig: a scripted model, the server under test, and the official SDK between them."""

from .definitions import ASK_FIRST, INTERRUPT, QUICK, WEATHER, budget, confirmation, result
from .model import Call, Fault, Model, Reply, Request, bash, in_turn, say, steps
from .product import Product, binary, cli, free_port
from .session import Session, message, text_of, until_idle, wait_for

__all__ = [
    "ASK_FIRST",
    "INTERRUPT",
    "QUICK",
    "WEATHER",
    "Call",
    "Fault",
    "Model",
    "Product",
    "Reply",
    "Request",
    "Session",
    "bash",
    "binary",
    "budget",
    "cli",
    "confirmation",
    "free_port",
    "in_turn",
    "message",
    "result",
    "say",
    "steps",
    "text_of",
    "until_idle",
    "wait_for",
]
