"""Speed and memory, measured on the sandbox. docs/performance.md has the method and the figures."""
