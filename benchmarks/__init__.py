"""The figures of docs/performance.md. Run `make bench`, or `make bench ONLY=engine`."""
