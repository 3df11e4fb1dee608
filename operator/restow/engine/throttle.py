"""These caps are now methods of the job."""

from restow.engine.job import Job


class Throttle:
    def __init__(self, job: Job) -> None:
        self.pace, self.spend = job.await_object_rate, job.await_byte_rate
