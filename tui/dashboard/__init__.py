"""The main screen's layout, panels and key bindings."""
