from severa.models.meter import MeteredChat
from severa.models.meter import ModelOptions as ModelOptions  # MOVED

AccountedChat = MeteredChat  # MOVED
