"""Writes every sentence and command that a person reads, as text, Markdown, JSON or SARIF."""
