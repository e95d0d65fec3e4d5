"""The engine: changes in, plans out. Pure: no I/O, and `now` is an argument."""
