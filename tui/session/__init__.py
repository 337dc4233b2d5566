"""The app's state and the commands that change it. This package does not draw or import Textual."""
