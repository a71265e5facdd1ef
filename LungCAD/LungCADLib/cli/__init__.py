"""The `lungcad` command."""
