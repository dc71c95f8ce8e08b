import pytest
from broker import Broker


@pytest.fixture
def broker():
    stand_in = Broker()
    yield stand_in
    stand_in.stop()
