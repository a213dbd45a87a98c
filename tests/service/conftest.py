import pytest

CLIENTS = ["confluent", "kafka-python"]


@pytest.fixture(params=CLIENTS)
def client(request):
    return request.param
