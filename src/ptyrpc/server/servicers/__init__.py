"""The handlers of the API's methods."""
