"""Image geometry: perspective, user-drawn shapes and the neighbourhoods of points."""
