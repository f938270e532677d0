"""Holding and erasing.

An erasure has one of three causes: `erasure_request`, `retention` or, after a restore, `erasure_list`. Each hands its
chats to the `eraser`, which records orders, and a `burial` carries out one order. The `janitor` finishes those whose
process died.
"""
