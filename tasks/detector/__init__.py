"""Resolution, download, conversion and execution of the pretrained object detector."""
