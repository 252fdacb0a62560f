"""Whether a model's reasons for inspecting or not name what its decision really turns on (SAFE, arXiv 2609.17865)."""
