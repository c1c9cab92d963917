import mne
import pytest


@pytest.fixture(autouse=True)
def quiet_mne():
    with mne.use_log_level("warning"):
        yield
