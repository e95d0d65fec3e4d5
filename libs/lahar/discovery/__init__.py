"""Finding the network's shape, and keeping HyperNodes in line with it."""
