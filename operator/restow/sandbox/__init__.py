"""Runs a real control plane on loopback, for --sandbox, the demo and the tests. See `controlplane`."""
