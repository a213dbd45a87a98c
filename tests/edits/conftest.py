from tests.service.conftest import client, new_group  # noqa: F401
