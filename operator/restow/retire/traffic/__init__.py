"""The check Traffic holds a version that clients still call or watch. `check` tells the story.

The API servers' `counters` show calls and open watches, and name nobody. The control plane keeps a watch of
its own on old versions, which `watch_history` or else `watch_events` tells from a client's. `quiet_period`
then decides whether the rest has stood still for long enough.
"""
