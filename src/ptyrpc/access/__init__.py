"""Who may do what: principals, quotas, rules, hooks, asks and the audit log."""
