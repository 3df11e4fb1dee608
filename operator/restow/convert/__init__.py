"""Conversion between versions: calling a webhook, serving one, and testing one."""
