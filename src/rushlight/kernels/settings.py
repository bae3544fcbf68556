"""Switches that planners read. Whoever changes one also calls `plans.clear()`."""

winograd = True
