"""What an agent is measured on: data files, losses, corpora and environments."""
