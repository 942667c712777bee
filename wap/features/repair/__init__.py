"""Finds the options for each open incident, has the policy choose among them, and carries out the approved plans.

Start from `repair`, which calls `options`, `ruling` and `carry_out` in that order.
"""
