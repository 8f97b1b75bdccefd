<<<<<<< HEAD
def settings(url: str, timeout: int = 30) -> dict[str, object]:
    return {"url": url.rstrip("/"), "timeout": timeout}
||||||| base
def settings(url: str) -> dict[str, object]:
    return {"url": url}
=======
def settings(url: str, retries: int = 3) -> dict[str, object]:
    if retries < 0:
        raise ValueError("retries must not be negative")
    return {"url": url, "retries": retries}
>>>>>>> retries
