"""The app's screens. Each declares its key bindings, and draws with tui/rendering."""
