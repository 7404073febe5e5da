"""Experiments on a data set: the study that compares models, and the tuning of one."""
