"""`severa route`: fits a router to the user's questions, and compares it with every fixed pair and the oracle."""
