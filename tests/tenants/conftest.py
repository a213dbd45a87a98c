from tests.admin.conftest import run  # noqa: F401
from tests.monitor.conftest import watch  # noqa: F401
from tests.replay.conftest import command, in_empty_folder  # noqa: F401
from tests.service.conftest import new_group  # noqa: F401
