from severa.api.training import train as train  # MOVED
from severa.api.training import tune as tune  # MOVED
from severa.learn.recipes import recipe_inputs as recipe_inputs  # MOVED
from severa.learn.recipes import recipe_models as recipe_models  # MOVED
from severa.learn.recipes import recipe_traces as recipe_traces  # MOVED
