from severa.models.numeric import ParameterModel

Parameters = ParameterModel  # MOVED
