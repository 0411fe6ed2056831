"""The parts of rendered text that need no emulator."""
