from severa.tasks.examples import admitted_examples as admitted_examples  # MOVED
from severa.tasks.examples import is_labelled as is_labelled  # MOVED
from severa.tasks.examples import split_for as split_for  # MOVED
