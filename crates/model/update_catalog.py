"""Writes src/catalog.tsv from the model list of LiteLLM (MIT licence), which ships in its wheel.

pip download --no-deps litellm && python3 update_catalog.py litellm-*.whl
"""

import json
import re
import sys
import zipfile
from pathlib import Path
from typing import Any

Listing = dict[str, Any]

CATALOG = Path(__file__).parent / "src/catalog.tsv"
VENDORS = {
    "anthropic": "anthropic",
    "openai": "openai",
    "gemini": "gemini",
    "deepseek": "deepseek",
    "bedrock_converse": "bedrock",
}
RATES = [
    "input_cost_per_token",
    "output_cost_per_token",
    "cache_read_input_token_cost",
    "cache_creation_input_token_cost",
]
# Models that LiteLLM does not list yet. Its rows replace these.
NEWER = {
    "anthropic/claude-opus-5-6": "1000000\t128000\tmax\t-\t4,20,0.2,5",
    "anthropic/claude-sonnet-5-6": "1000000\t128000\tmax\t-\t2,10,0.1,2.5",
}


def main(wheel: Path) -> None:
    with zipfile.ZipFile(wheel) as archive:
        listings = json.loads(archive.read("litellm/model_prices_and_context_window_backup.json"))
    # A model that LiteLLM has dropped keeps its row, so that old sessions keep their prices.
    known = (line.split("\t", 1) for line in CATALOG.read_text().splitlines() if not line.startswith("#"))
    rows = dict(known) | NEWER
    for name, listing in listings.items():
        vendor = VENDORS.get(listing.get("litellm_provider"))
        if vendor and can_be_an_agent(listing):
            rows[f"{vendor}/{name.removeprefix(vendor + '/')}"] = "\t".join(cells(listing))
    head = (
        f"# From LiteLLM {wheel.name.split('-')[1]} (MIT licence, Copyright (c) 2023 Berri AI).\n"
        "# model, window, longest output, top effort, day of retirement, rates"
        "[, tokens above which dearer rates hold, those rates]\n"
    )
    body = "".join(f"{name}\t{row}\n" for name, row in sorted(rows.items()))
    CATALOG.write_text(head + body)


def can_be_an_agent(listing: Listing) -> bool:
    needed = ["supports_function_calling", "max_input_tokens", *RATES[:2]]
    return listing.get("mode") in ("chat", "responses") and all(listing.get(key) for key in needed)


def cells(listing: Listing) -> list[str]:
    window, output = listing["max_input_tokens"], listing.get("max_output_tokens", "-")
    row = [str(window), str(output), top_effort(listing), listing.get("deprecation_date", "-"), rates(listing, "")]
    for key in listing:
        if tier := re.fullmatch(rf"{RATES[0]}(_above_(\d+)k_tokens)", key):
            return [*row, f"{tier[2]}000", rates(listing, tier[1])]
    return row


def top_effort(listing: Listing) -> str:
    if not listing.get("supports_reasoning"):
        return "-"
    return next((level for level in ("max", "xhigh") if listing.get(f"supports_{level}_reasoning_effort")), "high")


def rates(listing: Listing, tier: str) -> str:
    plain = listing[RATES[0] + tier]
    return ",".join(f"{(listing.get(key + tier) or listing.get(key) or plain) * 1e6:g}" for key in RATES)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
