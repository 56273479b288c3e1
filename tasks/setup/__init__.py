"""The back end of the set-up page: file editing, camera discovery, trials and refitting."""
