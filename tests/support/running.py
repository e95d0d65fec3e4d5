"""For things that have `start` and `stop`."""


class Running:
    """Runs for the span of a `with`. What a failed start has left is stopped too."""

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
