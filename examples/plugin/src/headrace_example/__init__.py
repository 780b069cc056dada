"""A sink, a transform and a task for Headrace."""
