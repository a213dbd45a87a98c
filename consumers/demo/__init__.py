"""The whole service in one process, on an embedded broker, with a live view."""
