from severa.agents.agent import never_abstains_notes as never_abstains_notes  # MOVED
