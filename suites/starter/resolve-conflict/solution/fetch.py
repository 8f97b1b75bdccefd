def settings(url: str, timeout: int = 30, retries: int = 3) -> dict[str, object]:
    if retries < 0:
        raise ValueError("retries must not be negative")
    return {"url": url.rstrip("/"), "timeout": timeout, "retries": retries}
