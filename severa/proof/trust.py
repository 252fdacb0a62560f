from severa.proof.admission import trusted_list as trusted_list  # MOVED
from severa.proof.results import TrustedDeclaration as TrustedDeclaration  # MOVED

Trusted = TrustedDeclaration  # MOVED
