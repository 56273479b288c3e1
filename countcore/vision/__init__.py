"""Image processing: from video frames to the feature points that lie on people."""
