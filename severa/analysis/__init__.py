"""Reasoning about programs that needs no trust: it can show a program wrong, and never that one is right.

generate   seeded values of any type, and inputs that meet a `requires`
witness    Z3's guesses at values that meet some conditions
hostile    models that try to break a contract, and a test run against them
"""
