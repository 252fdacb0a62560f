"""Models that are plain numbers: fitted parameters and small networks."""
