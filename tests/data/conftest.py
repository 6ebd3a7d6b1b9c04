import pytest

from tests.data import mock


@pytest.fixture
def samples():
    return mock.event_samples(0)


@pytest.fixture
def table(samples):
    return mock.ready_table(samples)


@pytest.fixture
def tables():
    return {name: mock.ready_table(mock.event_samples(index)) for index, name in enumerate(mock.NAMES)}


@pytest.fixture
def injection_table(table):
    return {**table, "total_generated": 10_000, "analysis_time": 1.5}
