"""This learns from audit logs who calls which version. `audit_log` reads them into a `call_log`."""
