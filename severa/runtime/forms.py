from severa.runtime.boundary import ConstructorInfo as ConstructorInfo  # MOVED
from severa.runtime.boundary import DatatypeTable as DatatypeTable  # MOVED

Forms = DatatypeTable  # MOVED
Variant = ConstructorInfo  # MOVED
