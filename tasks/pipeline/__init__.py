"""The stages that turn footage into published rows. The `run` module orchestrates them."""
