"""The page of one session: its terminal, its replay, and the panels beside them."""

from ptyrpc.console.session.downloads import add_routes
from ptyrpc.console.session.page import session_page

__all__ = ["add_routes", "session_page"]
