import uuid

import pytest


@pytest.fixture
def name():
    """A stream name that no test running beside this one has."""
    return f"test-{uuid.uuid4().hex}"
