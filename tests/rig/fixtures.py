"""The pytest fixtures that every case shares."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from .cluster import Postgres
from .model import Model
from .product import Product

if TYPE_CHECKING:
    from playwright.sync_api import Browser

    from .browser import Console


@pytest.fixture
def model() -> Iterator[Model]:
    # Playwright's event loop may have this thread, and the model needs one of its own to start.
    with ThreadPoolExecutor() as pool, closing(pool.submit(Model).result()) as model:
        yield model


@pytest.fixture
def product(model: Model, tmp_path: Path) -> Iterator[Product]:
    product = Product(model, tmp_path)
    yield product
    product.close()


@pytest.fixture(scope="module")
def shared(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Product]:
    """One server for a module's cases that script no model and mind no neighbours."""
    with closing(Model()) as model, closing(Product(model, tmp_path_factory.mktemp("shared"))) as product:
        yield product


@pytest.fixture(scope="module")
def postgres() -> Iterator[Postgres]:
    with closing(Postgres("fsync=off")) as postgres:
        yield postgres


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    # Most cases need no Playwright.
    from .browser import chromium

    with chromium() as browser:
        yield browser


@pytest.fixture
def console(browser: Browser, product: Product) -> Iterator[Console]:
    from .browser import Console

    with closing(browser.new_context()) as context:
        console = Console(context.new_page(), product)
        yield console
        assert console.faults == []


@pytest.fixture
def project(tmp_path: Path) -> Path:
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Function) -> Iterator[None]:
    """No case passes if a real provider would have refused one of its requests."""
    result = yield
    model = item.funcargs.get("model")
    assert not (isinstance(model, Model) and model.refused), f"the model refused a request: {model.refused}"
    return result
