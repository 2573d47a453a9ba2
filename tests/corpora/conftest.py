import pytest

from tests.corpora.server import serving


@pytest.fixture
def server():
    with serving() as running:
        yield running
