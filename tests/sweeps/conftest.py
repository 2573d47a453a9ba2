import shutil
from pathlib import Path

import pytest

from tests.helpers import TINY


@pytest.fixture
def faulty(tmp_path):
    """Overrides for tiny jobs that, while `hold` exists, hang in their third epoch."""
    shutil.copy(Path(__file__).with_name("faults.py"), tmp_path)
    fault = ["+augment._target_=faults.Fault", "+augment.kind=none"]
    return [*TINY, *fault, "trainer.max_epochs=5", "trainer.limit_train_batches=2"]
