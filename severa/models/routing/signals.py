from severa.models.routing.chooser import model_effort, retriever_tier
from severa.models.routing.scorer import perplexity as perplexity  # MOVED

tier = retriever_tier  # MOVED
effort = model_effort  # MOVED
