"""Edits to an `EditSession`, applied as the set-up page applies them."""

from copy import deepcopy


def edit_state(session, mutate_state, drawn_on=None):
    """Call `mutate_state` on a copy of the state of `session`, and save the difference."""
    before = session.load_state()
    mutate_state(after := deepcopy(before))
    session.apply_edit(before, after, session.load_state(), drawn_on)
