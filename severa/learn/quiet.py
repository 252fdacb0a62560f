from severa.learn.policy.model import quiet as quiet  # MOVED
