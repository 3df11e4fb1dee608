"""Settle, prove, rewrite and prune: the engine behind the operator and the command."""
