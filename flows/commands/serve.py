"""The `serve` command, which deploys a site's flows to Prefect and runs them when due."""

import os
import re
import tempfile
from contextlib import chdir
from pathlib import PurePosixPath

import flows
from flows.commands import options


def serve(site: options.Site) -> None:
    """Run `nightly` on the site's schedule, and `recount` and `evaluate` on demand.

    Each run reads the site file anew. Only a new schedule needs a restart.
    """
    import prefect
    from prefect.schedules import Cron
    from prefect.types.entrypoint import EntrypointType

    from countcore.frozen_model import compute_digest
    from tasks.config.site import Site

    loaded_site = Site(site)
    # Sites that share a Prefect server must not replace each other's deployments.
    site_slug = re.sub(r"[^A-Za-z0-9_]+", "-", PurePosixPath(loaded_site.url).stem)
    schedule = Cron(loaded_site.keys.schedule, timezone=loaded_site.keys.timezone)
    deployments = []
    for flow_name, site_parameter in (
        ("nightly", "site"),
        ("recount", "site"),
        ("evaluate", "footage"),
    ):
        deployment = getattr(flows, flow_name).to_deployment(
            name=f"{site_slug}-{compute_digest(loaded_site.store_url)[:6]}",
            parameters={site_parameter: loaded_site.url},
            schedule=schedule if flow_name == "nightly" else None,
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
        # The default entry point is the defining module, where the function is not a flow.
        deployment.entrypoint = f"flows.{flow_name}"
        deployments.append(deployment)
    # Prefect adds the working directory to `sys.path`, where a `tasks.py` would shadow the package.
    with tempfile.TemporaryDirectory() as empty_directory, chdir(empty_directory):
        os.environ["PYTHONSAFEPATH"] = "1"
        prefect.serve(*deployments, limit=2, print_starting_message=False)
