"""What other programs say of a network. Each reader raises ValueError for a text it cannot use."""
