import pytest

from rtmmn_apps.gui.theme import dress
from tests.gui.desk import Desk


@pytest.fixture(scope="session")
def dressed_app(qapp):
    dress(qapp)
    return qapp


@pytest.fixture
def desk(dressed_app, qtbot):
    """Makes a monitor with its window. With qtbot, an exception in any slot fails the test."""
    made = []

    def make(*arguments, **options):
        made.append(Desk(*arguments, **options))
        return made[-1]

    yield make
    for each in made:
        each.close()
