"""A local model as a policy: its rollouts under the guards, with the tokens that it read and wrote."""
