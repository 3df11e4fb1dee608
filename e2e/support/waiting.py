import tenacity


def eventually(probe, *, timeout=90):
    """The first truthy result of `probe`. The timeout only ends a test that has already failed."""

    def attempt():
        result = probe()
        assert result, f"still {result!r} after {timeout} seconds"
        return result

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(AssertionError),
        stop=tenacity.stop_after_delay(timeout),
        wait=tenacity.wait_fixed(0.1),
        reraise=True,
    )(attempt)
