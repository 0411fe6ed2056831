"""The handlers of the API's methods.

A handler gets a typed request and the `Call`. By then the interceptors have identified the caller,
checked the fields, reserved quota and got permission, so a handler only does the work.
"""
