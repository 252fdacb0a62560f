from severa.models.retrievers import picks_retriever as picks_retriever  # MOVED
from severa.models.routing.chooser import query_and_context as query_and_context  # MOVED
