"""The operator: turns CRDs and Migrations into calls to the engine, and its results into status."""
