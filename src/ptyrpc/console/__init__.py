"""The browser console, which is built on NiceGUI and the SDK."""
