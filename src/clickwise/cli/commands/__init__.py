"""One module per command. Each defines `PANEL` and `command`, and imports the library only when run."""
