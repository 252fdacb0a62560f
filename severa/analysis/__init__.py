"""Untrusted reasoning about programs: it can show that a program is wrong, and never that one is right.

The planners, `severa verify` and `severa audit` are all built from these parts. In reading order:

terms            builders of core expressions, with substitution, fresh names and unfolding
simplify         constant folding and other rewrites that keep a term's value
wellformedness   the conditions under which a term is defined
values           public values: taking them apart, putting them together, listing the smallest
generate         the seeded generator of values, and inputs that meet a `requires`
shrink           makes a failing test case small enough to read
witness          Z3's guesses at values that meet some conditions
adversarial      models that try to break a contract, and test runs against them
counterexamples/ finds inputs and replies on which a program goes wrong
evidence         what `severa verify` learns from those two
audit/           whether a specification is worth proving
"""
