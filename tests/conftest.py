import os
import signal

import pytest
from hypothesis import HealthCheck, settings

# A developer's own fleet must not get the tests' jobs.
os.environ.pop("PERFKIT_QUEUE", None)
os.environ.pop("PERFKIT_TOKEN", None)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["PERFKIT_CACHE"] = str(tmp_path_factory.mktemp("cache"))


settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")

# A shell starts a background job with SIGINT ignored, and our children would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
