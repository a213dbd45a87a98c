"""The flags of every command that talks to Kafka."""

import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from cyclopts import Parameter

from stream_nb.cli.options import Repeated
from stream_nb.errors import TryLater, UserError
from stream_nb.settings.kafka import SECRET
from stream_nb.settings.loading import load_settings
from stream_nb.settings.service import Settings


@Parameter(name="*", group="Settings")
@dataclass(frozen=True, kw_only=True)
class ServiceFlags:
    """Flags override STREAM_NB_ variables, which override the settings file.

    Attributes:
        config: The settings file. By default, config.toml if it exists.
        bootstrap_servers: The brokers, as host:port.
        group: The consumer group, which names the service.
        client: The Kafka client library.
        set: Any setting, such as topics.input=payments. May be repeated.
    """

    config: Path | None = None
    bootstrap_servers: str | None = None
    group: str | None = None
    client: Literal["confluent", "kafka-python"] | None = None
    set: Repeated = ()

    def assignments(self) -> dict[str, str]:
        """The settings that these flags give, by their dotted names."""
        flags = dict(map(_assignment, self.set))
        for name in ("bootstrap_servers", "group", "client"):
            if getattr(self, name) is not None:
                flags[f"kafka.{name}"] = getattr(self, name)
        return flags

    def load(self) -> Settings:
        return load_settings(self.config, self.assignments())

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Make an absent cluster one line. A command that ends an error gets these flags too."""
        from consumers.kafka import Interrupted  # Replaying a file takes these flags as well.

        try:
            yield
        except (Interrupted, TryLater) as interruption:
            raise UserError(str(interruption)) from None
        except UserError as error:
            if not re.search(r": stream-nb [\w =.-]+$", str(error)):
                raise
            named = {name: value for name, value in vars(self).items() if name != "set" and value}
            words = [word for n, v in named.items() for word in (f"--{n.replace('_', '-')}", v)]
            for assignment in self.set:
                if not SECRET.search(assignment.partition("=")[0]):
                    words += ["--set", assignment]
            raise UserError(f"{error} {shlex.join(map(str, words))}".rstrip()) from None


NO_FLAGS = ServiceFlags()


def _assignment(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise UserError("--set takes KEY=VALUE, such as --set topics.input=payments")
    return key.strip(), value
