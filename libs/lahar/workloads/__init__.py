"""The controllers: what each object should lead to. Pure: no I/O, and `now` is an argument."""
