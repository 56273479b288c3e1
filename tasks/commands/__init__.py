"""The commands' logic, given a store, cameras and an executor. `flows` only supplies those."""
