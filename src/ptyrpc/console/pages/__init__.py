"""The pages that list sessions, asks and approvals."""
