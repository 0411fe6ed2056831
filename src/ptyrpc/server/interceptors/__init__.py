"""The steps that every call passes before its handler. `app.py` puts them in order.

No interceptor knows any method by name. Each reads its own columns of the method's row.
"""
