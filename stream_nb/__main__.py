"""`python -m stream_nb` is the `stream-nb` command."""

from stream_nb.cli.main import main

main()
