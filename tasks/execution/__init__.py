"""The executor interface through which the pipeline runs its units of work, and worker set-up."""
