"""The search loop and the planners."""
