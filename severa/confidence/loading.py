from severa.agents.agent import never_abstains_notes
from severa.api.loading import load as load  # MOVED
from severa.confidence.experience import BankOptions, BankPath, attach_bank, mismatch_notes
from severa.confidence.experience import ReflectorSource as ReflectorSource  # MOVED
from severa.confidence.experience import open_estimator as open_estimator  # MOVED

Experience = BankOptions  # MOVED
consult = attach_bank  # MOVED
unable = never_abstains_notes  # MOVED
misfits = mismatch_notes  # MOVED
Place = BankPath  # MOVED
