from severa.models.routing.chooser import RoutingPair
from severa.models.routing.chooser import pair_prompt as pair_prompt  # MOVED
from severa.models.routing.chooser import pair_text as pair_text  # MOVED

Pair = RoutingPair  # MOVED
