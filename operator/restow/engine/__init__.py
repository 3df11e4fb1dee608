"""Every job that visits objects runs on this package.

`job` is what a front end asks for, and `scan` passes over the objects. `scheduling` decides whose turn it is,
and `pacing` how fast to go. `attempts` retries one object, and `outage` waits for what fails for all of them.
`one_object` tells how an object is migrated: by `proof`, `validation`, `backup` and `write`.
"""
