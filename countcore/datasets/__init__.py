"""Labelled data: ground truth, labelled frames and a synthetic scene."""
