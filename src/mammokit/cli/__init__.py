"""The `mammokit` command: one thin module per subcommand."""
