"""The steps of a cycle, under Volcano's names."""
