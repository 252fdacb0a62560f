from severa.models.local.sequences import SamplingParameters, TokenSequence

Drawing = SamplingParameters  # MOVED
Row = TokenSequence  # MOVED
