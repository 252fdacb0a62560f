"""Fits a program's parameters and small networks to examples."""
