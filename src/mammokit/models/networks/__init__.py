"""One module per network, each with a `Settings` that builds it."""
