"""Confidence from experience (XConf, arXiv 2609.17708). docs/confidence.md is its manual."""
