"""Output for people to read: HTML pages, exported tables, images and video."""
