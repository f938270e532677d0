"""Holding and erasing.

An erasure has one of three causes: `erasure_request`, `retention` or, after a restore, `erasure_list`. Each hands its
chats to the `eraser`, which records orders, and an `erasure_run` carries out one order.
The `retention_worker` finishes those whose process died.
"""
