"""Setting up the logs of a process that serves."""

import logging


def configure_telemetry(log_format: str, service_name: str) -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("toolwire").setLevel(logging.INFO)
