import os
from pathlib import Path

import pytest
from hypothesis import settings

HERE = Path(__file__).parent

# Set before anything imports pylsl or Qt; subprocesses inherit them.
os.environ["LSLAPICFG"] = str(HERE / "lsl_loopback.cfg")
os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_dir():
    """The folder of public recordings, which are not part of the project."""
    folder = Path(os.environ.get("RTMMN_DATA", HERE.parent.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("The public recordings are absent; point RTMMN_DATA at them.")
    return folder


@pytest.fixture(scope="session")
def reference_dir():
    """Numbers computed by other software."""
    return HERE / "reference"
