"""The operator turns CRDs and Migrations into calls to the engine, and its results into status.

`watches` hears of a change, `workers` schedules a look at that CRD, and `reconcile` is the story of one look.
"""
