"""Fitting the weights of a proved program."""
