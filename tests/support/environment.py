"""Isolation of tests and benchmarks from the network and the user's Prefect and AWS settings."""

import os


def isolate_environment(directory):
    """Replace the Prefect, AWS and fsspec environment variables with ones that stay on loopback.

    Prefect's home goes in `directory`. Also set the time zone to UTC and OpenBLAS to one thread.
    """
    for name in [name for name in os.environ if name.startswith(("PREFECT_", "AWS_", "FSSPEC_"))]:
        del os.environ[name]
    os.environ.update(
        DO_NOT_TRACK="1",
        PREFECT_HOME=str(directory / "prefect"),
        PREFECT_SERVER_ANALYTICS_ENABLED="false",
        AWS_ACCESS_KEY_ID="dummy",
        AWS_SECRET_ACCESS_KEY="dummy-secret",
        AWS_DEFAULT_REGION="us-east-1",
        AWS_EC2_METADATA_DISABLED="true",
        AWS_ENDPOINT_URL="http://127.0.0.1:9",  # until an S3 server is started
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
        OPENBLAS_NUM_THREADS="1",
        TZ="UTC",
    )
