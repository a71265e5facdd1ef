"""One module per subcommand. Each has `register`, and imports heavy code only when it runs."""
