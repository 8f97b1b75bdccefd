"""A webhook endpoint that reads each delivery as the official SDK does."""

from __future__ import annotations

from typing import Any

from anthropic.types.beta import BetaWebhookEvent

from .product import Product
from .services import Hit, Host
from .session import wait_for


class Receiver:
    def __init__(self, product: Product, host: Host, *events: str, **fields: Any) -> None:
        self.product, self.host = product, host
        body = {"url": f"{host.url}/hook", "enabled_events": events, "allow_private_address": True, **fields}
        made = product.http.post("/v1/webhooks", json=body).raise_for_status().json()
        self.path, self.secret = f"/v1/webhooks/{made['id']}", made["signing_secret"]

    def verified(self, hit: Hit) -> Any:
        webhooks, payload = self.product.api.webhooks, hit.body.decode()
        assert webhooks.unwrap(payload, headers=hit.headers, key=self.secret) == webhooks.parse_unverified(payload)
        # `unwrap` checks the signature, but not the shape.
        return BetaWebhookEvent.model_validate_json(hit.body)

    def events(self, count: int) -> list[Any]:
        wait_for(lambda: len(self.host.hits) >= count, f"{count} deliveries")
        return [self.verified(hit) for hit in list(self.host.hits)]

    def endpoint(self) -> Any:
        return self.product.http.get(self.path).json()
