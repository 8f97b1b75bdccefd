"""Times llama-server and Ollama in turn on one file, and fails if llama-server takes over 1.2 times as long.

python3 speed.py MODEL.gguf
"""

import statistics
import sys
from pathlib import Path
from typing import NamedTuple

from servers import HERE, ask, llama_server, ollama

ROUNDS = 3
WINDOW = 8192
REPLY_TOKENS = 64
TEXT = (HERE.parent.parent / "LICENSE").read_text()[:2400]


class Speed(NamedTuple):
    """In tokens a second."""

    reading: float
    writing: float


def of_llama_server(url: str, prompt: str) -> Speed:
    timings = ask(f"{url}/completion", {"prompt": prompt, "n_predict": REPLY_TOKENS, "temperature": 0})["timings"]
    return Speed(timings["prompt_per_second"], timings["predicted_per_second"])


def of_ollama(url: str, prompt: str) -> Speed:
    options = {"num_ctx": WINDOW, "num_predict": REPLY_TOKENS, "temperature": 0}
    request = {"model": "smol", "prompt": prompt, "raw": True, "stream": False, "options": options}
    reply = ask(f"{url}/api/generate", request)
    return Speed(*(reply[f"{step}_count"] / reply[f"{step}_duration"] * 1e9 for step in ("prompt_eval", "eval")))


def median(speeds: list[Speed]) -> Speed:
    return Speed(*(statistics.median(figures) for figures in zip(*speeds, strict=True)))


def main(model: Path) -> int:
    ours, theirs = [], []
    with llama_server(model, "--ctx-size", str(WINDOW), "--batch-size", "512") as our_url, ollama(model) as their_url:
        for number in range(ROUNDS):
            # Its first token differs each time, so that no cache helps.
            prompt = f"{number}{TEXT}"
            ours.append(of_llama_server(our_url, prompt))
            theirs.append(of_ollama(their_url, prompt))
    for name, speeds in [("llama-server", ours), ("Ollama", theirs)]:
        reading, writing = median(speeds)
        print(f"{name}: reads {reading:.1f} and writes {writing:.1f} tokens a second")
    return int(any(our * 1.2 < their for our, their in zip(median(ours), median(theirs), strict=True)))


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
