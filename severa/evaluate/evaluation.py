from severa.api.evaluation import evaluate_agent as evaluate_agent  # MOVED
from severa.rollouts.executor import INTERRUPTED as INTERRUPTED  # MOVED
