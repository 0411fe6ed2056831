"""The fault test: clients work while processes are killed, and the history is then checked."""
